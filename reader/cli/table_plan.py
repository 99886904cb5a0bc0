"""Which of a table's columns a command takes as the label, makes one-hot or leaves out."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from reader.cli import guessing
from reader.cli.plans import LabelledPlan, first_rows, needs_float64
from reader.cli.source_call import SourceCall
from reader.cli.survey import distinct_cells, pandas_index
from reader.errors import DataError
from reader.sources import Source
from reader.sources.formats.tables.columnar import columnar_heading
from reader.sources.formats.tables.columns import ColumnError, Columns, Heading, Selection
from reader.sources.formats.tables.source import text_heading
from reader.sources.rounding import EXACT_IN_FLOAT64

_FORM = ("delimiter", "decimal", "thousands", "header", "skip_lines", "comment", "quote", "encoding")
# Each costs a parse, and so many point to a damaged row rather than to columns of codes.
_MOST_UNREADABLE = 32
# Above this size, making a column one-hot before its values are counted could fill the memory.
_SURVEYED_BYTES = 1 << 18
_MOST_CANDIDATES, _MOST_NAMED = 8, 30
_TOO_LONG = "it holds whole numbers, such as ids, that even float64 would change"


class TablePlan(LabelledPlan):
    def __init__(self, function: str, path: Path, given: dict[str, Any], *, strict: bool) -> None:
        super().__init__(function, str(path), given, strict=strict)
        self._heading = heading = self._read_heading(path)
        chosen = Selection(given.get("label"), False, given.get("features"), given.get("categorical"))
        columns = Columns(path, heading, chosen)
        self._describe, self._labels, self._categorical = columns.describe, columns.labels, columns.categorical
        self._usable = columns.features if "features" in given else sorted(columns.features + columns.labels)
        self._left_out: dict[int, str] = {}
        self._unreadable, self._by_type = 0, False
        self._needs_survey = self._is_large = path.stat().st_size > _SURVEYED_BYTES
        if "label" not in given and len(self._usable) + ("features" in given) > 1:
            self._guess_label()

    def _read_heading(self, path: Path) -> Heading:
        given = self.given
        names = Selection(given.get("label"), True, given.get("features"), given.get("categorical")).names
        if self.function == "parquet":
            heading = columnar_heading(path, names)
            if hidden := [name for name in pandas_index(path) if name not in names]:
                self.reasons["index"] = f"Left out pandas' index: {', '.join(hidden)}."
            return heading
        form = {name: value for name, value in given.items() if name in _FORM}
        try:
            return text_heading(path, names=names, **form)
        except DataError as error:
            # With no column of numbers, nothing tells a header from a row.
            if "header" in form or any((heading := text_heading(path, names=names, header=True, **form)).numeric):
                raise error from None
        self.guessed["header"] = True
        self.reasons["header"] = "The first line is taken as a header. If it is a row, pass -o header=False."
        return heading

    def _guess_label(self) -> None:
        label = guessing.named_label(self._heading)
        if label is None:
            label, self._by_type = guessing.typed_label(self._heading), True
        if label is None or label in self._categorical or ("features" in self.given and label in self._usable):
            self._ask_for_label("No column is clearly the label.")
            return
        self._labels = [label]
        why = "as the only column of text" if self._by_type else "by its name or metadata"
        self.reasons["label"] = f"Took {self._describe(label)} for the label, {why}. --label chooses another."

    def _ask_for_label(self, why: str) -> None:
        self._needs_survey |= self._is_large and any(map(self._is_one_hot, self._labels))
        self._labels, self._refusal = [], None
        self._forget("label_type", "dtype")
        if self.strict:
            keys = [repr(self._key(column)) for column in self._usable[:_MOST_NAMED]]
            why += f" The columns are {', '.join(keys)}{', ...' * (len(self._usable) > _MOST_NAMED)}."
        self._ask(f"{why} Pass --label COLUMN, or --label none.")

    def _forget(self, *options: str) -> None:
        for option in options:
            self.guessed.pop(option, None)
            self.reasons.pop(option, None)

    def _key(self, column: int) -> int | str:
        """The column's name, unless only its index can stand for it."""
        names = self._heading.names or []
        usable = column < len(names) and names.count(names[column]) == 1 and "\ufffd" not in "".join(names)
        return (usable and names[column]) or column

    def _features(self) -> list[int]:
        if "features" in self.given:
            return self._usable
        kept = [column for column in self._usable if column not in self._labels and column not in self._left_out]
        plain = [column for column in kept if column not in self._heading.free_text or column in self._categorical]
        # Free text is one-hot only where there would be nothing else to show.
        return plain if plain or self.strict else kept

    def _is_one_hot(self, column: int) -> bool:
        return column in self._categorical or not self._heading.numeric[column]

    def call(self) -> SourceCall | None:
        if not (features := self._features()):
            if self.strict:
                raise DataError(" ".join([f"{self.path}: no column is left for the features.", *self._omissions()]))
            if self._labels:
                self._ask_for_label("Took no label, since no other column can be a feature.")
                return self.call()
            return None
        options = {"label": None, **self.given, **self.guessed}
        if not self._labels:
            options = {name: value for name, value in options.items() if name not in ("label_type", "classes")}
            options["label"] = None
        elif options["label"] is None:
            options["label"] = self._key(self._labels[0])
        if "features" not in options and len(features) + len(self._labels) < len(self._usable):
            options["features"] = list(map(self._key, features))
        if one_hot := [self._key(column) for column in features if self._is_one_hot(column)]:
            options["categorical"] = one_hot
        return SourceCall(self.function, self.path, options)

    def _may_be_quantity(self) -> bool:
        numeric = [self._heading.numeric[c] and c not in self._heading.class_names for c in self._labels]
        return any(numeric) and super()._may_be_quantity()

    def _recover(self, error: DataError) -> None:
        if needs_float64(error):
            super()._recover(error)
        elif isinstance(error, ColumnError) and error.column not in self._labels:
            self._unreadable += 1
            if not self._is_ours(error.column) or self._unreadable > _MOST_UNREADABLE:
                raise error
            self._left_out[error.column] = str(error).removeprefix(f"{self.path}, ").removesuffix(".")
        elif self._may_be_quantity():
            super()._recover(error)
        elif self._labels:
            self._doubt_label(error)
        else:
            raise error

    def _is_ours(self, column: int) -> bool:
        """Whether the command may leave a column out, which it may not if the user asked for it."""
        return "features" not in self.given and column not in self._categorical and column not in self._left_out

    def _doubt_label(self, error: DataError) -> None:
        if self.strict and "label" in self.given:
            raise error
        why = str(error).removeprefix(f"{self.path}, ")
        self._ask_for_label(why if self.strict else f"Took no label: {why}")

    def _is_ready(self, call: SourceCall) -> bool:
        if self._needs_survey and any(map(self._is_ours, filter(self._is_one_hot, self._features()))):
            self._review_categories(distinct_cells(call))
            self._needs_survey = False
        return self.call() == call

    def _review_categories(self, categories: Iterable[Sequence[str]]) -> None:
        for column, names in zip(filter(self._is_one_hot, self._features()), categories):
            if self._is_ours(column) and (why := guessing.why_no_categories(names)):
                self._left_out[column] = why

    def _review(self, head: list[Source]) -> None:
        before, source = self.call(), head[0]
        self._review_categories(source.categories.values())
        if self._labels and self._by_type:
            classes = source.classes or ()
            if guessing.why_no_categories(classes) or len(classes) == sum(map(len, head)):
                self._ask_for_label("No column is clearly the label.")
        named_as_classes = any(self._name(column).lower() in ("label", "labels", "class") for column in self._labels)
        if self.call() == before and (self._refusal or not named_as_classes):
            super()._review(head)
        # Features are found by the plan that read them, so that must still stand.
        if self.call() == before:
            for column in {column for block in head for column in self._rounded(block)}:
                self._avoid_rounding(column)

    def _avoid_rounding(self, column: int) -> None:
        if column in self._labels:
            self._doubt_label(self._rounding_error(column))
        elif "features" in self.given:
            raise self._rounding_error(column)
        else:
            self._left_out[column] = _TOO_LONG
            self._forget("dtype")

    def _served(self, head: list[Source], rest: Iterator[Source]) -> Iterator[Source]:
        for block in super()._served(head, rest):
            for column in self._rounded(block):
                raise self._rounding_error(column)
            yield block

    def _rounding_error(self, column: int) -> DataError:
        return DataError(
            f"{self.path}, {self._describe(column)}: {_TOO_LONG}. Leave it out with -o features=[...], "
            "or accept the rounding with -o dtype=float64."
        )

    def _rounded(self, block: Source) -> list[int]:
        """The columns that the command's choice of float64 may have changed. Larger numbers are measurements."""
        if "dtype" not in self.guessed:
            return []
        found = []
        for stream, values in block.access.columns[0].items():
            values = values.reshape(len(block), -1)
            largest = np.fmax(np.fmax.reduce(values), -np.fmin.reduce(values))
            columns = self._origins(block) if stream == "features" else self._labels * len(largest)
            found += [columns[at] for at in np.flatnonzero((largest >= EXACT_IN_FLOAT64) & (largest <= 2.0**64))]
        return found

    def _origins(self, source: Source) -> list[int]:
        """The column that each feature comes from."""
        origins: list[int] = []
        categories, names = iter(source.categories.values()), source.feature_names
        for column in self._features():
            start, name = len(origins), self._name(column)
            origins += [column] * (len(next(categories)) if self._is_one_hot(column) else 1)
            while len(origins) < len(names) and names[len(origins)] == f"{name}[{len(origins) - start}]":
                origins.append(column)
        return origins

    def _name(self, column: int) -> str:
        return "".join((self._heading.names or [])[column : column + 1]) or str(column)

    def _omissions(self) -> list[str]:
        notes, taken = [], {*self._features(), *self._labels}
        left_out = [column for column in range(self._heading.width) if column not in taken]
        if "features" in self.given:
            return [f"Left out, as asked: {', '.join(map(self._name, left_out))}."] if left_out else []
        for column in left_out:
            usual = "it is the rows' index" if column in self._heading.row_numbers else "it is no number or category"
            why, place = self._left_out.get(column, usual), self._describe(column)
            notes.append(f"Left out {place}: {why.replace(f', {place}', '')}.")
        return notes

    def notes(self) -> list[str]:
        return self._omissions() + super().notes()

    def facts(self, source: Source | None) -> dict[str, Any]:
        uses = {column: "one-hot" if self._is_one_hot(column) else "number" for column in self._features()}
        uses |= dict.fromkeys(self._labels, "label")
        columns = [
            {"index": column, "column": self._name(column), "use": uses.get(column, "left out")}
            for column in range(self._heading.width)
        ]
        asking = source is not None and not self._labels and "label" in self.reasons
        return {"columns": columns, "candidates": self._candidates(source) if source and asking else []}

    def _candidates(self, source: Source) -> list[int | str]:
        """The last column, and those that hold a few classes: the first, and then those with the fewest."""
        origins, features = np.array(self._origins(source)), first_rows([source], "features")
        counts, last = {}, self._features()[-1]
        for column, start, width in zip(*(a.tolist() for a in np.unique(origins, True, return_counts=True))):
            if self._is_one_hot(column):
                counts[column] = width
            elif width == 1 and (column == last or guessing.are_classes(features[:, start])):
                counts[column] = len(np.unique(features[:, start]))
        ends = last, self._features()[0]
        ranked = sorted((c for c in counts if counts[c] > 1), key=lambda c: (c not in ends, counts[c]))
        return list(map(self._key, ranked[:_MOST_CANDIDATES]))
