"""This module presents the result of `check` as text and as JSON."""

import dataclasses
import textwrap
from typing import NamedTuple

from reader.testing.check.outcome import Finding, Outcome, Status
from reader.testing.common.formatting import format_list


class ReportLine(NamedTuple):
    """This is a line of a printed report. It has a `status` if it gives a result or heads a failure."""

    text: str
    status: Status | None = None


class Report:
    """A report holds the result of `check`. It is true if nothing failed, and prints as a summary.

    Parameters
    ----------
    subject : str
        The name of the factory.
    outcomes : list of Outcome
        The result of each invariant. ``report[name]`` looks one up.

    Attributes
    ----------
    failed, passed, skipped : list of str
        The names of the invariants with each result.
    expected_failures, unexpected_passes : list of str
        The names of the invariants that were expected to fail and did, and of those that passed instead.

    Examples
    --------
    >>> from reader.testing import check
    >>> def skips_a_row(features, labels):
    ...     yield features[1:], labels[1:]
    >>> report = check(skips_a_row, only=["coverage"])
    >>> report.ok, report.failed
    (False, ['coverage'])
    >>> report["coverage"].finding.missing
    (0,)
    """

    def __init__(self, subject: str, outcomes: list[Outcome]) -> None:
        self.subject, self.outcomes = subject, outcomes
        self.failed, self.passed, self.skipped, self.expected_failures = (
            [outcome.name for outcome in outcomes if outcome.status == status]
            for status in ("failed", "passed", "skipped", "failed as expected")
        )
        self.unexpected_passes = [outcome.name for outcome in outcomes if outcome.passed_unexpectedly]

    @property
    def ok(self) -> bool:
        """Return whether no invariant failed."""
        return not self.failed

    def __bool__(self) -> bool:
        """Return `ok`, so that `assert check(make)` fails when an invariant does."""
        return self.ok

    def __getitem__(self, name: str) -> Outcome:
        return {outcome.name: outcome for outcome in self.outcomes}[name]

    def to_dict(self) -> dict[str, object]:
        """Return the report in a form that `json.dumps` accepts."""
        lists = ("failed", "passed", "skipped", "expected_failures", "unexpected_passes")
        details = {outcome.name: _as_dict(outcome) for outcome in self.outcomes}
        return {
            "subject": self.subject,
            "ok": self.ok,
            **{key: getattr(self, key) for key in lists},
            "invariants": details,
        }

    def lines(self) -> list[ReportLine]:
        """Return the printed report line by line, so that a caller can style it without reading the text."""
        width = max(len(outcome.name) for outcome in self.outcomes)
        lines = [
            ReportLine(f"{outcome.name:<{width}}  {_status(outcome)}", outcome.status) for outcome in self.outcomes
        ]
        lines += [ReportLine(f"Note on {outcome.name}: {note}") for outcome in self.outcomes for note in outcome.notes]
        failures = [(o.name, finding) for o in self.outcomes for finding in o.findings if not finding.expected]
        for index, (name, finding) in enumerate(failures):
            heading, *details = format_failure(name, finding, whole_script=not index).split("\n")
            lines += [ReportLine(""), ReportLine(heading, "failed"), *map(ReportLine, details)]
        counts = {"failed": self.failed, "passed": self.passed, "skipped": self.skipped}
        counts.update({"failed as expected": self.expected_failures} if self.expected_failures else {})
        totals = ", ".join(f"{len(listed)} {key}" for key, listed in counts.items())
        return [*lines, ReportLine(""), ReportLine(f"{self.subject}: {totals}")]

    def __str__(self) -> str:
        return "\n".join(line.text for line in self.lines())

    __repr__ = __str__


def _as_dict(outcome: Outcome) -> dict[str, object]:
    details = dataclasses.asdict(outcome)
    return {**details, "finding": next(iter(details["findings"]), None), "script": outcome.script}


def _status(outcome: Outcome) -> str:
    if outcome.passed_unexpectedly:
        return f"PASSED UNEXPECTEDLY: it was expected to fail ({outcome.reason})"
    if outcome.status == "passed":
        return f"passed ({outcome.cases} cases)"
    if outcome.status == "failed":
        return "FAILED" + f" in {len(outcome.findings)} ways" * (len(outcome.findings) > 1)
    return f"{outcome.status}: {outcome.reason}"


def format_failure(name: str, finding: Finding, *, whole_script: bool = True) -> str:
    lines = [f"Smallest failing case: {finding.case}", finding.what]
    lines += [
        f"{which} ids: {format_list(ids)}"
        for which, ids in (("Missing", finding.missing), ("Repeated", finding.repeated))
        if ids
    ]
    lines += [f"Likely cause: {finding.cause}"] if finding.cause else []
    lines += ["It fails only on data that has equal rows."] if finding.case.duplicates else []
    lines += [f"If that is by design, allow=[{finding.allow!r}] explains it."] if finding.allow else []
    lines += ["Calls:", *(f"    {call}" for call in finding.calls)] if finding.calls else []
    if whole_script:
        lines += ["To reproduce:", textwrap.indent(finding.script, "    ")]
    else:
        lines += ["To reproduce, end the script above with:", f"    {finding.script.splitlines()[-1]}"]
    title = f"{name}:{finding.kind}" if finding.kind.isidentifier() else name
    return f"FAILED {title}\n" + textwrap.indent("\n".join(lines), "  ")
