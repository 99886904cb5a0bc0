"""How an invariant says that it does not hold, or cannot tell."""

from collections.abc import Iterable

_MOST_IDS_SHOWN = 12


class Violation(AssertionError):
    """`what` was seen, and `cause` is the likeliest reason for it."""

    def __init__(
        self, what: str, cause: str = "", *, missing: Iterable[int] = (), repeated: Iterable[int] = ()
    ) -> None:
        super().__init__(what)
        self.what, self.cause = what, cause
        self.missing, self.repeated = list(map(int, missing)), list(map(int, repeated))

    def __str__(self) -> str:
        ids = [
            f"{name} ids: {brief(found)}."
            for name, found in (("Missing", self.missing), ("Repeated", self.repeated))
            if found
        ]
        return " ".join([self.what, *ids, *([f"Likely cause: {self.cause}"] if self.cause else [])])


class Lesser(Violation):
    """Shown only if no other case fails in a plainer way."""


class Breakdown(Violation):
    """The loader raised, or never ended, so no invariant can hold for this case."""


class CannotTell(Exception):
    """The invariant does not apply here. The message says what it would need."""


def brief(values: Iterable[object]) -> str:
    items = list(values)
    more = f", ... ({len(items)} in all)" if len(items) > _MOST_IDS_SHOWN else ""
    shown = (brief(item) if isinstance(item, list) else str(item) for item in items[:_MOST_IDS_SHOWN])
    return f"[{', '.join(shown)}{more}]"
