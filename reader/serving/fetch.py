"""Fetches rows from a source: as they are needed, or under a chunked order a window at a time."""

import weakref
from concurrent.futures import CancelledError, Future
from functools import partial
from typing import NamedTuple

import numpy as np

from reader.batching.schedule import Rank, Run, positions_of
from reader.context import BlockContext
from reader.errors import Unavailable
from reader.execution.cancelling import CancelEvent, cancellation
from reader.execution.threads import ThreadPool
from reader.order import Chunked, Order
from reader.sources.base import Medium, Piece, Source
from reader.support.dtypes import Ids
from reader.support.forks import PerProcess

_SAMPLED_STEPS = 64


class Fetcher:
    """Asks the source for each block. The consumer's thread says what is coming, and any thread may `locate`."""

    def __init__(self, source: Source) -> None:
        self._source = source

    def begin(self, position: int, rows: int, rank: Rank) -> None:
        """A loop starts here, with minibatches of about so many rows."""

    def need(self, start: int, stop: int) -> None:
        """These positions are about to be located."""

    def locate(self, context: BlockContext) -> list[Piece]:
        return self._source.locate(context)

    def served(self, stop: int) -> None:
        """No position before `stop` will be located again."""

    def close(self) -> None:
        """Drop whatever is held."""


def open_fetcher(source: Source, order: Order, *, works_ahead: bool) -> Fetcher:
    """The fetcher that suits a source and its order."""
    if isinstance(order, Chunked) and source.access.medium is Medium.STORAGE:
        return WindowFetcher(source, order, works_ahead=works_ahead)
    return Fetcher(source)


class _Rows(NamedTuple):
    """Index number i is row `rows[i]` of `pieces[owners[i]]`. None stands for row i, and for the only piece."""

    pieces: list[Piece]
    rows: Ids | None
    owners: Ids | None


class _Window(NamedTuple):
    indices: range
    rows: Future[_Rows]
    cancelled: CancelEvent
    needed: bool
    """Whether a block is waiting for it. If not, it is being fetched ahead."""

    @property
    def failed(self) -> bool:
        return self.rows.done() and self.rows.exception() is not None


_Windows = dict[range, _Window]


class WindowFetcher(Fetcher):
    """Fetches this rank's part of a window at once, and the next while that one is served."""

    def __init__(self, source: Source, order: Chunked, *, works_ahead: bool) -> None:
        super().__init__(source)
        self._order, self._works_ahead, self._pool, self._rank = order, works_ahead, ThreadPool(1), Rank()
        self._held = PerProcess[_Windows]()
        weakref.finalize(self, _drop_all, self._held)

    @property
    def _holds_all(self) -> bool:
        """Whether one fetch serves every sweep."""
        return self._order.window is None and 1 in (self._rank.total, self._order.lanes)

    def begin(self, position: int, rows: int, rank: Rank) -> None:
        """Keeps only what a loop from here can use. A fetch that failed is tried again."""
        windows = self._held.get(dict)
        afresh = rank != self._rank or any(window.failed for window in windows.values())
        self._rank, lanes = rank, self._order.lanes
        self._usual_positions = positions_of([Run(position, rows, min(lanes, _SAMPLED_STEPS))], rank, lanes)
        current = self._window_at(position)
        for span in list(windows):
            if afresh or not (span == current or span.start == current.stop):
                windows.pop(span).cancelled.set()

    def need(self, start: int, stop: int) -> None:
        self._fetch_all(start, stop, needed=True)

    def served(self, stop: int) -> None:
        if self._holds_all:
            return
        windows, samples = self._held.get(dict), self._order.samples
        for span in [span for span in windows if span.stop <= stop]:
            windows.pop(span).cancelled.set()
        # Never into the next sweep, which may not be wanted.
        if self._works_ahead and stop % samples:
            following = self._window_at(stop).stop
            self._fetch_all(stop, following + bool(following % samples), needed=False)

    def close(self) -> None:
        _drop_all(self._held)
        self._pool.close()

    def _window_at(self, position: int) -> range:
        return range(self._order.samples) if self._holds_all else self._order.window_at(position)

    def _fetch_all(self, start: int, stop: int, *, needed: bool) -> None:
        windows, order = self._held.get(dict), None if self._holds_all else self._order
        while start < stop:
            span = self._window_at(start)
            window = windows.get(span)
            # What failed while it was fetched ahead may work by now.
            if window is None or (needed and not window.needed and window.failed):
                indices = order.own_indices(span, *self._rank, self._usual_positions) if order else span
                window = _Window(indices, Future(), CancelEvent(), needed)
                self._pool.put(partial(_load, self._source, order, window, windows))
            windows[span] = window._replace(needed=needed or window.needed)
            start = span.stop if order else stop

    def locate(self, context: BlockContext) -> list[Piece]:
        ids, windows = context.ids, list(self._held.get(dict).values())
        indices = ids if self._holds_all else self._order.indices(context.positions)
        first, last = int(indices.min()), int(indices.max())
        pieces, astray = [], np.ones(len(ids), np.bool_)
        # Only those that are needed, since a window's memory is reused as soon as nobody refers to it.
        windows = [window for window in windows if window.indices.start <= last and first < window.indices.stop]
        for window in windows:
            own = window.indices
            if own.start <= first and last < own.stop:
                return _pieces(window.rows.result(), indices - own.start, None)
            if len(slots := np.flatnonzero((own.start <= indices) & (indices < own.stop))):
                pieces += _pieces(window.rows.result(), indices[slots] - own.start, slots)
                astray[slots] = False
        # Uneven shares hold a few rows of other ranks' lanes.
        if len(slots := np.flatnonzero(astray)):
            pieces += [piece.within(slots) for piece in self._source.locate(context.part(slots, ids[slots]))]
        return pieces


def _load(source: Source, order: Chunked | None, window: _Window, windows: _Windows) -> None:
    if window.rows.done():
        return
    token = cancellation.set(window.cancelled)
    try:
        if window.cancelled.is_set():
            raise CancelledError
        ids = np.arange(window.indices.start, window.indices.stop, dtype=np.int64)
        ids = order.rows_at(ids) if order else ids
        window.rows.set_result(_indexed(source.locate(BlockContext.of(ids)) if len(ids) else [], len(ids)))
    except BaseException as error:
        if isinstance(error, Unavailable) and not window.cancelled.is_set():
            # The windows in the queue would each wait as long for the same server.
            for other in list(windows.values()):
                if other.rows is not window.rows and not other.rows.done():
                    other.rows.set_exception(error)
        window.rows.set_exception(error)
    finally:
        cancellation.reset(token)


def _indexed(pieces: list[Piece], count: int) -> _Rows:
    if len(pieces) == 1 and pieces[0].slots is None:
        rows = pieces[0].rows
        in_order = rows[-1] == len(rows) - 1 and (rows[1:] > rows[:-1]).all()
        return _Rows([Piece(pieces[0].arrays, rows[:0].copy())], None if in_order else rows, None)
    rows, owners = np.empty((2, count), np.int64)
    for index, piece in enumerate(pieces):
        rows[piece.slots], owners[piece.slots] = piece.rows, index
    return _Rows(pieces, rows, owners)


def _pieces(held: _Rows, indices: Ids, slots: Ids | None) -> list[Piece]:
    rows = indices if held.rows is None else held.rows[indices]
    if held.owners is None:
        return [Piece(held.pieces[0].arrays, rows, slots)]
    owned = [np.flatnonzero(held.owners[indices] == index) for index in range(len(held.pieces))]
    return [Piece(piece.arrays, rows[own], own).within(slots) for piece, own in zip(held.pieces, owned) if len(own)]


def _drop_all(held: PerProcess[_Windows]) -> None:
    windows = held.peek()
    while windows:
        windows.popitem()[1].cancelled.set()
