"""This module defines the exceptions with which an invariant fails or is skipped."""

from collections.abc import Iterable

from reader.testing.common.formatting import format_list
from reader.testing.harness.causes import Cause


class Violation(AssertionError):
    """An invariant raises this when the loader breaks it.

    Parameters
    ----------
    what : str
        A sentence that says what was seen.
    cause : str, optional
        The most likely reason. Failures with different causes are reported apart, each with its smallest case.
    missing, repeated : iterable of int, optional
        The ids of the samples that were not served, and of those that were served too often.

    Examples
    --------
    >>> from reader.testing import Violation
    >>> print(Violation("A row is lost.", "the last line is skipped.", missing=[9]))
    A row is lost. Missing ids: [9]. Likely cause: the last line is skipped.
    """

    def __init__(
        self, what: str, cause: Cause | str = "", *, missing: Iterable[int] = (), repeated: Iterable[int] = ()
    ) -> None:
        super().__init__(what)
        self.what, self.cause = what, cause
        self.missing, self.repeated = list(map(int, missing)), list(map(int, repeated))
        self.kind = cause.kind if isinstance(cause, Cause) else cause
        self.where = ""
        """Failures of one kind count as different if this differs. It is the place of an exception."""
        self.calls: list[str] | None = None
        """These are the calls that led to it. By default they are all that the invariant has made."""

    def __str__(self) -> str:
        ids = [
            f"{name} ids: {format_list(found)}."
            for name, found in (("Missing", self.missing), ("Repeated", self.repeated))
            if found
        ]
        return " ".join([self.what, *ids, *([f"Likely cause: {self.cause}"] if self.cause else [])])


class LoaderFailure(Violation):
    """The loader raised or never ended, so no invariant can hold for this case."""

    def __init__(self, what: str, cause: Cause, *, kind: str = "", where: str = "") -> None:
        super().__init__(what, cause)
        self.kind, self.where = kind or self.kind, where


class CannotTell(Exception):
    """An invariant raises this when it cannot judge a case. If it can judge none, it is skipped.

    Parameters
    ----------
    *args : str
        The message, which says what the invariant would need. It becomes the reason for the skip.

    Examples
    --------
    >>> from reader.testing import CannotTell, check
    >>> def make(features, labels):
    ...     yield features, labels
    >>> def on_tpu(trial):
    ...     raise CannotTell("needs a TPU")
    >>> check(make, only=["on_tpu"], extra=[on_tpu], effort="quick")["on_tpu"].reason
    'needs a TPU'
    """


class Decline(CannotTell):
    """A factory raises this for a case that its loader does not support. The case is then left out.

    Parameters
    ----------
    *args : str
        The message, which says what the loader needs.

    Examples
    --------
    >>> from reader.testing import Decline, check
    >>> def make(features, labels):
    ...     if len(labels) % 2:
    ...         raise Decline("needs an even number of rows")
    ...     return [(features, labels)]
    >>> check(make, only=["coverage"], effort="quick").passed
    ['coverage']
    """
