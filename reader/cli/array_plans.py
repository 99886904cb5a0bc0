"""Which arrays go together: those of an archive, or two files side by side."""

from pathlib import Path
from typing import Any

from reader.cli import guessing
from reader.cli.plans import Plan
from reader.cli.source_call import SourceCall
from reader.errors import DataError
from reader.sources import Source
from reader.sources.formats.binary import read_headers
from reader.sources.formats.numpy_files import archive_openers


class ArchivePlan(Plan):
    def __init__(self, path: Path, given: dict[str, Any], *, labelled: bool, strict: bool) -> None:
        super().__init__("npz", str(path), given, strict=strict)
        self._arrays = read_headers(archive_openers(path))
        if not given:
            self.guessed = guessing.archive_streams(self._arrays)
        if not labelled:
            self.guessed.pop("labels", None)
        if not (taken := list((given or self.guessed).values())):
            listed = ", ".join(f"{key} {stored.shape}" for key, stored in self._arrays.items())
            self._ask(f"It is not clear which arrays go together: {listed}. Pass -o features=NAME -o labels=NAME.")
        elif others := [key for key in self._arrays if key not in taken]:
            self.reasons["arrays"] = f"Left out {', '.join(others)}. -o features=NAME -o labels=NAME chooses others."

    def call(self) -> SourceCall | None:
        return super().call() if self.given or self.guessed else None

    def facts(self, source: Source | None) -> dict[str, Any]:
        arrays = self._arrays.items()
        return {"arrays": [{"array": key, "shape": list(c.shape), "dtype": c.dtype.name} for key, c in arrays]}


class PairPlan(Plan):
    """IDX or .npy features, with the labels that are named after them."""

    def __init__(self, function: str, path: Path, given: dict[str, Any], *, labelled: bool, strict: bool) -> None:
        super().__init__(function, str(path), given, strict=strict)
        names = guessing.label_names(path.name) if labelled and "labels" not in given else ()
        beside = sorted(other for other in map(path.with_name, names) if other.is_file())
        # Some file systems find one file under both y and Y.
        if beside and all(map(beside[0].samefile, beside)):
            self.guessed["labels"] = str(beside[-1])
        elif beside:
            self._ask(f"The labels could be {' or '.join(map(str, beside))}. Pass --labels FILE, or --label none.")

    def _recover(self, error: DataError) -> None:
        if not self.guessed.pop("labels", None):
            raise error
        if self.strict:
            raise DataError(f"{error} The labels were found by name; pass --labels FILE or --label none.") from None
        self.reasons["label"] = f"Took no labels. {error}"
