"""`sources.ctf`: parses lines into samples, and groups samples into sequences."""

import warnings
from pathlib import Path

import numpy as np

from reader.errors import DataError, DataWarning
from reader.native.segments import offsets_of
from reader.sources.base import Source
from reader.sources.files import FilePaths, as_paths
from reader.sources.formats.ctf_files.streams import Samples, StreamsArgument, StreamSpec, stream_specs
from reader.sources.formats.ctf_files.validation import ErrorBudget, part_glued_numbers, valid_fields
from reader.sources.formats.detection import refuse_other_format
from reader.sources.memory import Arrays
from reader.sources.ragged import Sequences
from reader.sources.rounding import RoundingCheck, parsed_dtype
from reader.sources.text import fields
from reader.sources.text.chunks import not_text
from reader.sources.text.fields import ID, LINE, NAME, NUMBER
from reader.sources.text.scanning import Chunk, GrowingArray, no_rows, scanned
from reader.support.arguments import flag, suggest, whole_number
from reader.support.dtypes import Array, FloatType


def ctf(
    path: FilePaths,
    streams: StreamsArgument | None = None,
    *,
    max_errors: int = 0,
    skip_sequence_ids: bool = False,
    dtype: FloatType | None = None,
    encoding: str = "utf-8",
) -> Source:
    r"""Read a file in the CNTK text format into memory. Lines with the same id form a sequence.

    Parameters
    ----------
    path : path or list of paths
        The file, which may be gzipped. Several are read as one.
    streams : mapping or sequence of str, optional
        The streams to read: their names, or for each name a dict of `alias`, `dim`, `format`, `defines_mb_size` and
        `sequence`. What is left out is inferred from the file.
    max_errors : int
        How many malformed samples may be dropped, with a warning, before it is an error.
    skip_sequence_ids : bool
        Whether to ignore the ids, so that each line is a row.
    dtype : {"float16", "bfloat16", "float32", "float64"}, optional
        The type that numbers are parsed to. By default float32, and whole numbers that it would change are an error.
    encoding : str
        The text encoding.

    Returns
    -------
    Source

    Examples
    --------
    >>> from pathlib import Path
    >>> from reader import sources
    >>> _ = Path("train.ctf").write_text("|x 1 2 |y 0\n|x 3 4 |y 1\n")
    >>> sources.ctf("train.ctf", {"features": {"alias": "x", "dim": 2}})
    <source of 2 samples; features: float32(2,)>
    """
    budget = ErrorBudget(whole_number("max_errors", max_errors))
    specs = None if streams is None else stream_specs(streams)
    lines = _Lines(specs, dtype, encoding, budget, uses_ids=not flag("skip_sequence_ids", skip_sequence_ids))
    for file in as_paths("path", path):
        refuse_other_format(file, "ctf")
        lines.read(file)
    source = lines.source()
    budget.warn()
    return source


class _Lines:
    """Collects the samples on the lines of all files, and builds the source from them."""

    def __init__(
        self, specs: list[StreamSpec] | None, dtype: object, encoding: str, budget: ErrorBudget, *, uses_ids: bool
    ) -> None:
        self._dtype, self._encoding, self._budget, self._uses_ids = (parsed_dtype(dtype), encoding, budget, uses_ids)
        self._may_round = dtype is not None
        self._streams, self._infers = {stream.alias: self._samples(stream) for stream in specs or ()}, not specs
        self._numbers, self._opens, self._count = GrowingArray(np.int64), GrowingArray(bool), 0
        self._files: list[tuple[int, Path]] = []
        self._seen: dict[str, None] = {}

    def _samples(self, spec: StreamSpec) -> Samples:
        return Samples(spec, self._dtype, None if self._may_round else RoundingCheck())

    def read(self, path: Path) -> None:
        self._files.append((self._count, path))
        last_id, waiting_id, by_id = -1, fields.NO_ID, None
        for chunk in scanned(path, fields.split_ctf, self._dtype, self._encoding):
            if len(chunk.odd):
                part_glued_numbers(chunk)
            owners, streams, ids = self._owners(chunk), list(self._streams.values()), chunk.lines[:, ID]
            if not len(ids):
                waiting_id = waiting_id if chunk.next_id == fields.NO_ID else chunk.next_id
                continue
            ids[0], waiting_id = waiting_id if ids[0] == fields.NO_ID else ids[0], chunk.next_id
            valid, large = valid_fields(chunk, owners, streams, self._budget), chunk.large_cells()
            for stream, rows in zip(streams, valid):
                stream.add(chunk, rows, self._count, large)
            if by_id is None and len(owners):  # As in CNTK, the first line of samples says whether there are ids.
                by_id = self._uses_ids and ids[chunk.fields[0, LINE]] != fields.NO_ID
            opens = np.ones(len(ids), bool)
            if by_id:
                given = ids[ids >= 0]
                opens[:], opens[ids >= 0] = False, given != np.append(last_id, given[:-1])
                opens[0] |= self._count == self._files[-1][0]
                last_id = int(given[-1]) if len(given) else last_id
            self._opens.add(opens, chunk.share)
            self._numbers.add(chunk.lines[:, NUMBER] + chunk.first_line, chunk.share)
            self._count += len(ids)
        if self._count == self._files[-1][0]:
            raise no_rows(path)

    def _owners(self, chunk: Chunk) -> Array:
        """For each field, its stream's number, or -1."""
        names = []
        for start, stop in chunk.names.tolist():
            try:
                names.append(chunk.buffer[start:stop].decode())
            except UnicodeDecodeError:
                raise not_text(chunk.place(start), self._encoding) from None
            if names[-1] not in self._seen:
                self._seen[names[-1]] = None
                if len(self._seen) >= fields.MOST_NAMES:
                    raise DataError(
                        f"{chunk.place(start)}: the limit is {fields.MOST_NAMES - 1} different stream names."
                    )
                if not names[-1] and self._infers:
                    raise DataError(f"{chunk.place(start - 1)}: a stream's name must follow its | at once.")
                if self._infers:
                    self._streams[names[-1]] = self._samples(StreamSpec(names[-1], names[-1]))
        numbers = {alias: index for index, alias in enumerate(self._streams)}
        return np.array([numbers.get(name, -1) for name in names], np.int16).take(chunk.fields[:, NAME])

    def _place(self, line: int) -> str:
        path = next(path for first, path in reversed(self._files) if first <= line)
        return f"{path}, line {self._numbers.whole()[line]}, column 1"

    def source(self) -> Source:
        if not self._streams:
            raise no_rows(self._files[0][1])
        opens = self._opens.whole()
        firsts, sequence_of = np.flatnonzero(opens), opens.cumsum() - 1
        columns, longest = {}, np.zeros(len(firsts), np.int64)
        for alias, stream in self._streams.items():
            lengths = np.bincount(sequence_of[stream.lines], minlength=len(firsts))
            if not lengths.all():
                advice = "Give it one, or leave the stream out." if alias in self._seen else suggest(alias, self._seen)
                place = self._place(firsts[lengths.argmin()])
                cause = self._budget.first and f" The first of the errors that were allowed is in {self._budget.first}"
                raise DataError(
                    f"{place}: the sequence that starts here has no sound sample of {alias!r}. {advice}{cause}"
                )
            np.maximum(longest, lengths, out=longest)
            samples = stream.column(self._files[0][1])
            stream.refuse_rounding(samples)
            self._note_padding(stream)
            is_plain = len(samples) == len(firsts) and not stream.spec.sequence
            columns[stream.spec.name] = samples if is_plain else Sequences(offsets_of(lengths), samples)
        if len(short := np.flatnonzero(longest < np.diff(firsts, append=len(opens)))):
            problem = "no stream has a sample on every line of the sequence that starts here."
            self._budget.add(len(short), f"{self._place(firsts[short[0]])}: {problem}")
        counted = next((s.spec.name for s in self._streams.values() if s.spec.defines_mb_size), None)
        return Arrays(columns, count="samples", counted_stream=counted)

    def _note_padding(self, stream: Samples) -> None:
        """Warn of short samples. The format allows them, but with no `dim` given they may have been cut off."""
        counts = stream.counts
        if stream.format != "sparse" and stream.spec.dim is None and counts.min() < counts.max():
            warnings.warn(
                f"{self._place(stream.lines[counts.argmin()])}: {stream.spec.alias!r} has {counts.min()} value(s) "
                f"here and {counts.max()} on {self._place(stream.lines[counts.argmax()])}. As in CNTK, short samples "
                "are padded with zeros. Give the stream's dim to confirm that.",
                DataWarning,
                stacklevel=4,
            )
