"""Guesses the options that open a file. A guess is tested by reading, so a right one costs no extra pass."""

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np

from reader.cli.guessing import are_classes
from reader.cli.source_call import SourceCall
from reader.errors import ArgumentError, DataError
from reader.sources import Source
from reader.sources.rounding import RoundingError, TooLargeError
from reader.support.dtypes import Array

# Guesses are checked against the first rows only, so that all commands agree, however much they hold at once.
HEAD_ROWS, _HEAD_BYTES = 10_000, 1 << 24


class Plan:
    """The options that the user gave and those that were guessed. If `strict`, a doubtful guess is an error."""

    def __init__(self, function: str, path: str | list[str], given: dict[str, Any], *, strict: bool) -> None:
        self.function, self.path, self.given, self.strict = function, path, given, strict
        self.guessed: dict[str, Any] = {}
        self.reasons: dict[str, str] = {}
        """What the user should know, by the option that it is about."""

    def call(self) -> SourceCall | None:
        """Return the call that opens the file, or None if that needs the user's help."""
        return SourceCall(self.function, self.path, {**self.given, **self.guessed})

    def notes(self) -> list[str]:
        return list(self.reasons.values())

    def facts(self, source: Source | None) -> dict[str, Any]:
        """What `inspect` shows beside the source's own streams."""
        return {}

    def source_if_any(self) -> Source | None:
        return next(self._read(in_blocks=False), None)

    def source(self) -> Source:
        """Open the file. This is for a strict plan, which raises where another would open nothing."""
        return next(self._read(in_blocks=False))

    def blocks(self) -> Iterator[Source]:
        """Open the file in blocks. The plan does not change after this returns."""
        return self._read(in_blocks=True)

    def _read(self, *, in_blocks: bool) -> Iterator[Source]:
        while call := self.call():
            # Only the reading that is kept should warn.
            with warnings.catch_warnings(record=True) as caught:
                try:
                    if not self._is_ready(call):
                        continue
                    rest = call.blocks() if in_blocks else iter([call.source()])
                    head = _head(rest)
                except DataError as error:
                    self._recover(error)
                    continue
            self._review(head)
            if self.call() == call:
                for warning in caught:
                    warnings.warn(warning.message, stacklevel=1)
                return self._served(head, rest)
            del head, rest
        return iter(())

    def _is_ready(self, call: SourceCall) -> bool:
        """Change the plan, and return False, if it is not safe to read by."""
        return True

    def _served(self, head: list[Source], rest: Iterator[Source]) -> Iterator[Source]:
        while head:
            yield head.pop(0)
        yield from rest

    def _recover(self, error: DataError) -> None:
        """Change the plan so that it avoids `error`, or raise."""
        if not needs_float64(error) or "dtype" in {*self.given, *self.guessed}:
            raise error
        self.guessed["dtype"] = "float64"
        self.reasons["dtype"] = (
            "Numbers are read as float64, which holds whole ones up to 2**53. float32 would change some."
        )

    def _review(self, head: list[Source]) -> None:
        """Change the plan if the first rows speak against it."""

    def _ask(self, question: str) -> None:
        if self.strict:
            raise ArgumentError(f"{self.path}: {question}")
        self.reasons["label"] = question


class LabelledPlan(Plan):
    """A plan for a table or a LIBSVM file, whose labels may be classes or a quantity."""

    _refusal: DataError | None = None
    """Why the labels could not be read as classes."""

    def _may_be_quantity(self) -> bool:
        return not {"label_type", "classes"} & {*self.given, *self.guessed}

    def _recover(self, error: DataError) -> None:
        if needs_float64(error) or not self._may_be_quantity():
            super()._recover(error)
        else:
            self._refusal = error
            self._take_as_quantity()

    def _review(self, head: list[Source]) -> None:
        if self._may_be_quantity():
            if not are_classes(first_rows(head, "labels")):
                self._take_as_quantity()
        elif self._refusal and are_classes(first_rows(head, "labels")):
            self._doubt_label(self._refusal)

    def _take_as_quantity(self) -> None:
        self.guessed["label_type"] = "regression"
        self.reasons["label_type"] = (
            "The label is read as a quantity, since it is not a few whole numbers. --label-type overrides that."
        )

    def _doubt_label(self, error: DataError) -> None:
        if self.strict:
            raise error
        self.reasons["label_type"] = f"The labels are shown as plain numbers. {error}"


def needs_float64(error: DataError) -> bool:
    """Whether reading the numbers as float64 may avoid this error."""
    return isinstance(error, RoundingError | TooLargeError)


def first_rows(head: list[Source], stream: str) -> Array:
    return np.concatenate([block.access.columns[0][stream][:HEAD_ROWS] for block in head])[:HEAD_ROWS]


def _head(blocks: Iterator[Source]) -> list[Source]:
    head, rows = [], 0
    for block in blocks:
        head.append(block)
        rows += len(block)
        row_bytes = sum(np.prod(shape) * dtype.itemsize for _, shape, dtype in block.streams)
        if rows >= HEAD_ROWS or rows * row_bytes >= _HEAD_BYTES:
            break
    return head
