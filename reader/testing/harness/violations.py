"""How an invariant says that it does not hold, or cannot tell."""

from collections.abc import Iterable

from reader.testing.common.formatting import format_list
from reader.testing.harness.causes import Cause


class Violation(AssertionError):
    """`what` was seen, and `cause` is the likeliest reason for it."""

    def __init__(
        self, what: str, cause: Cause | str = "", *, missing: Iterable[int] = (), repeated: Iterable[int] = ()
    ) -> None:
        super().__init__(what)
        self.what, self.cause = what, cause
        self.missing, self.repeated = list(map(int, missing)), list(map(int, repeated))

    def __str__(self) -> str:
        ids = [
            f"{name} ids: {format_list(found)}."
            for name, found in (("Missing", self.missing), ("Repeated", self.repeated))
            if found
        ]
        return " ".join([self.what, *ids, *([f"Likely cause: {self.cause}"] if self.cause else [])])


class SecondaryViolation(Violation):
    """Shown only if no other case fails in a plainer way."""


class LoaderFailure(Violation):
    """The loader raised, or never ended, so no invariant can hold for this case."""


class CannotTell(Exception):
    """The invariant does not apply here. The message says what it would need."""
