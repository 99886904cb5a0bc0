"""Reading tables whole, or in two passes that hold only one block in memory."""

from collections.abc import Callable, Iterator, Sequence
from typing import Protocol

from reader.errors import DataError
from reader.sources.base import Source
from reader.sources.files import BLOCK_BYTES
from reader.sources.formats.tables.assembly import Part, SourceBuilder, TableOptions, sample_of
from reader.sources.formats.tables.body import Body
from reader.sources.labels.vocabulary import Vocabulary


class TableFile(Protocol):
    def first_pass(
        self, vocabularies: list[Vocabulary], take: Callable[[Iterator[Part]], Part], in_blocks: bool
    ) -> Part:
        """Give the file's parts to `take`, and start again if a guess about the file's format proves wrong."""

    def parts(self, vocabularies: list[Vocabulary], in_blocks: bool) -> Iterator[Part]: ...


def read_whole(files: Sequence[TableFile], options: TableOptions) -> Source:
    vocabularies = options.vocabularies()
    parts = [file.first_pass(vocabularies, _only, False) for file in files]
    return SourceBuilder(parts, vocabularies, options).source(part.body for part in parts)


def read_blocks(files: Sequence[TableFile], options: TableOptions) -> Iterator[Source]:
    """Yield a source for each block of rows. Labels are numbered in sorted order, so a first pass collects them."""
    vocabularies = options.vocabularies()
    surveyed = [file.first_pass(vocabularies, lambda parts: sample_of(parts, 0), True) for file in files]
    builder, known = SourceBuilder(surveyed, vocabularies, options), [len(words.codes) for words in vocabularies]
    step = max(1, BLOCK_BYTES // builder.row_bytes)
    for file in files:
        for part in file.parts(vocabularies, True):
            if known != [len(words.codes) for words in vocabularies]:
                raise DataError(f"{part.path} changed while it was being read.")
            # A block grows by thousands of times if it has a column of many categories to make one-hot.
            yield from (builder.source([rows]) for rows in _slices(part.body, step))


def _slices(body: Body, step: int) -> Iterator[Body]:
    for start in range(0, len(body.features), step):
        rows = slice(start, start + step)
        yield body._replace(features=body.features[rows], responses=body.responses[rows], codes=body.codes[rows])


def _only(parts: Iterator[Part]) -> Part:
    (part,) = parts
    return part
