"""Reading tables whole, as a sample, or twice over in bounded memory."""

from collections.abc import Callable, Iterator, Sequence
from typing import Protocol

from reader.errors import DataError
from reader.sources.base import Source
from reader.sources.files import BLOCK_BYTES
from reader.sources.formats.tables.assembly import Assembly, Part, Request, sample_of
from reader.sources.labels.vocabulary import Vocabulary


class TableFile(Protocol):
    def settle(self, vocabularies: list[Vocabulary], take: Callable[[Iterator[Part]], Part], in_blocks: bool) -> Part:
        """The first pass, which may have to start again before it knows the file's form."""

    def parts(self, vocabularies: list[Vocabulary], in_blocks: bool) -> Iterator[Part]: ...


def read_whole(files: Sequence[TableFile], request: Request) -> Source:
    vocabularies = request.vocabularies()
    parts = [file.settle(vocabularies, _only, False) for file in files]
    return Assembly(parts, vocabularies, request).source(part.body for part in parts)


def read_sample(files: Sequence[TableFile], request: Request) -> Source:
    """A few megabytes of rows, evenly spread."""
    vocabularies = request.vocabularies()
    parts = [file.settle(vocabularies, lambda parts: sample_of(parts, BLOCK_BYTES), True) for file in files]
    return Assembly(parts, vocabularies, request).source(part.body for part in parts)


def read_blocks(files: Sequence[TableFile], request: Request) -> Iterator[Source]:
    """Labels are numbered in sorted order, so a first pass has to see them all."""
    vocabularies = request.vocabularies()
    surveyed = [file.settle(vocabularies, lambda parts: sample_of(parts, 0), True) for file in files]
    assembly, known = Assembly(surveyed, vocabularies, request), [len(words.codes) for words in vocabularies]
    for file in files:
        for part in file.parts(vocabularies, True):
            if known != [len(words.codes) for words in vocabularies]:
                raise DataError(f"{part.path} changed while it was being read.")
            if len(part.body.features):
                yield assembly.source([part.body])


def _only(parts: Iterator[Part]) -> Part:
    (part,) = parts
    return part
