"""Under a chunked order, a rank fetches its part of a window at once, and the next while that one is served."""

import os
import weakref
from concurrent.futures import CancelledError, Future
from functools import partial
from threading import Event
from typing import NamedTuple

import numpy as np

from reader.sources.base import Piece, Source
from reader.sources.sharded.storage import Unavailable
from reader.support.dtypes import Ids
from reader.support.workers import Workers, unwanted
from reader.timeline import Order, Run, Shard


class _Held(NamedTuple):
    """Place number i is row `rows[i]` of `pieces[owners[i]]`. None stands for row i, and for the only piece."""

    pieces: list[Piece]
    rows: Ids | None
    owners: Ids | None


class _Window(NamedTuple):
    places: range
    held: Future[_Held]
    unwanted: Event
    needed: bool
    """As opposed to only expected."""

    @property
    def failed(self) -> bool:
        return self.held.done() and self.held.exception() is not None


class ReadAhead(Source):
    """The consumer's thread says which windows to hold. Any thread may look rows up in them."""

    fetches = True

    def __init__(self, base: Source, order: Order, *, works_ahead: bool) -> None:
        self._base, self._order, self._works_ahead = base, order, works_ahead
        self.streams, self.classes, self.foreign = base.streams, base.classes, base.foreign
        self._workers, self._pid, self._shard = Workers(1), os.getpid(), Shard()
        self._windows: dict[range, _Window] = {}
        weakref.finalize(self, _drop_all, self._windows)

    def __len__(self) -> int:
        return len(self._base)

    def locate(self, ids: Ids) -> list[Piece]:
        return self._base.locate(ids)

    @property
    def _holds_all(self) -> bool:
        """Then one fetch serves every sweep."""
        return self._order.window is None and 1 in (self._shard.ranks, self._order.lanes)

    def begin(self, position: int, size: int, shard: Shard) -> None:
        """Keep only what a loop from here can use. A fetch that failed is tried again."""
        if self._pid != os.getpid():  # A fork leaves the fetches unfinished, and their locks in any state.
            self._pid = os.getpid()
            self._windows.clear()
        afresh = shard != self._shard or any(window.failed for window in self._windows.values())
        self._shard = shard
        self._run, current = Run(position, size, 1), self._window_at(position)
        for span in list(self._windows):
            if afresh or not (span == current or span.start == current.stop):
                self._windows.pop(span).unwanted.set()

    def need(self, start: int, stop: int, *, needed: bool = True) -> None:
        """These positions are about to be looked up."""
        while start < stop:
            span = self._window_at(start)
            self._fetch(span, needed)
            start = stop if self._holds_all else span.stop

    def served(self, stop: int) -> None:
        """No position before `stop` will be looked up again."""
        if self._holds_all:
            return
        for span in [span for span in self._windows if span.stop <= stop]:
            self._windows.pop(span).unwanted.set()
        # Never into the next sweep, which may not be wanted.
        if self._works_ahead and stop % len(self):
            following = self._window_at(stop).stop
            self.need(stop, following + bool(following % len(self)), needed=False)

    def close(self) -> None:
        if self._pid == os.getpid():
            _drop_all(self._windows)
        self._workers.close()

    def _window_at(self, position: int) -> range:
        return range(len(self)) if self._holds_all else self._order.window_at(position)

    def _fetch(self, span: range, needed: bool) -> None:
        window = self._windows.get(span)
        # What failed while it was only expected may work by now.
        if window is None or (needed and not window.needed and window.failed):
            places = span if self._holds_all else self._order.own_places(span, self._shard, self._run)
            window = _Window(places, Future(), Event(), needed)
            self._workers.put(
                partial(_load, self._base, None if self._holds_all else self._order, window, self._windows)
            )
        self._windows[span] = window._replace(needed=needed or window.needed)

    def locate_at(self, ids: Ids, positions: Ids) -> list[Piece]:
        places = ids if self._holds_all else self._order.places(positions)
        first, last = int(places.min()), int(places.max())
        pieces, astray = [], np.ones(len(ids), np.bool_)
        # Only those that are needed, since a window's memory is reused as soon as nobody refers to it.
        for window in [w for w in list(self._windows.values()) if w.places.start <= last and first < w.places.stop]:
            own = window.places
            if own.start <= first and last < own.stop:
                return _pieces(window.held.result(), places - own.start, None)
            if len(slots := np.flatnonzero((own.start <= places) & (places < own.stop))):
                pieces += _pieces(window.held.result(), places[slots] - own.start, slots)
                astray[slots] = False
        # Uneven shares hold a few rows of other ranks' lanes.
        if len(slots := np.flatnonzero(astray)):
            pieces += [piece.within(slots) for piece in self._base.locate(ids[slots])]
        return pieces


def _load(base: Source, order: Order | None, window: _Window, windows: dict[range, _Window]) -> None:
    if window.held.done():
        return
    token = unwanted.set(window.unwanted)
    try:
        if window.unwanted.is_set():
            raise CancelledError
        places = np.arange(window.places.start, window.places.stop, dtype=np.int64)
        ids = order.rows_at(places) if order else places
        del places
        pieces = base.locate(ids) if len(ids) else []
        if len(pieces) == 1 and pieces[0].slots is None:
            arrays, rows, _ = pieces[0]
            in_order = rows[-1] == len(rows) - 1 and (rows[1:] > rows[:-1]).all()
            window.held.set_result(_Held([Piece(arrays, rows[:0].copy())], None if in_order else rows, None))
            return
        rows, owners = np.empty((2, len(ids)), np.int64)
        for index, piece in enumerate(pieces):
            rows[piece.slots], owners[piece.slots] = piece.rows, index
        window.held.set_result(_Held(pieces, rows, owners))
    except BaseException as error:
        if isinstance(error, Unavailable) and not window.unwanted.is_set():
            # The windows in the queue would each wait as long for the same server.
            for other in list(windows.values()):
                if other.held is not window.held and not other.held.done():
                    other.held.set_exception(error)
        window.held.set_exception(error)
    finally:
        unwanted.reset(token)


def _pieces(held: _Held, indices: Ids, slots: Ids | None) -> list[Piece]:
    rows = indices if held.rows is None else held.rows[indices]
    if held.owners is None:
        return [Piece(held.pieces[0].arrays, rows, slots)]
    owned = [np.flatnonzero(held.owners[indices] == index) for index in range(len(held.pieces))]
    return [Piece(piece.arrays, rows[own], own).within(slots) for piece, own in zip(held.pieces, owned) if len(own)]


def _drop_all(windows: dict[range, _Window]) -> None:
    while windows:
        windows.popitem()[1].unwanted.set()
