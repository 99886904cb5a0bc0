"""Trying an invariant on case after case, and shrinking what fails."""

import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

import hypothesis
from hypothesis import HealthCheck, Phase, Verbosity
from hypothesis.strategies import SearchStrategy

from reader.testing import grids, strategies
from reader.testing.cases import Case
from reader.testing.invariant import NEEDS, Invariant
from reader.testing.outcome import Finding, Outcome
from reader.testing.subject import Subject
from reader.testing.trial import Trial, describe
from reader.testing.verdicts import CannotTell, Violation


class Effort(NamedTuple):
    examples: int
    """From Hypothesis."""
    seconds: float
    """For each of an invariant's grid, examples and shrinking. The telling cases are run regardless."""
    crossed: bool


EFFORTS = {"quick": Effort(10, 0.25, False), "default": Effort(40, 2, False), "thorough": Effort(500, 60, True)}
# Past what float32 holds exactly, but within int32, to which JAX narrows.
_LARGE_LABEL = 2**30 + 1


class Search:
    def __init__(self, subject: Subject, effort: Effort, seed: int, begin: Callable[[Case], None]) -> None:
        """`begin` is told of each case before it is tried."""
        self._subject, self._effort, self._seed, self._begin = subject, effort, seed, begin
        self._loader_seed = 1 + seed % (strategies.SEEDS - 2)
        self._trials: dict[Case, Trial] = {}
        self._breakdowns: dict[Case, Finding] = {}

    def run(self, invariant: Invariant) -> Outcome:
        traits = self._subject.traits | set(self._subject.fixed) - {"batch_size"}
        if lacking := [NEEDS[need] for need in invariant.needs if need not in traits]:
            return Outcome(invariant.name, "skipped", reason=f"needs {' and '.join(lacking)}")
        began = time.monotonic()
        outcome = self._outcome = Outcome(invariant.name, "skipped", reason=self._no_case(invariant))
        self._tried: set[Case] = set()
        if invariant.cases:
            finding = self._first_failure(invariant, self._fitted(invariant.cases(self._loader_seed)))
        else:
            finding = self._first_failure(invariant, self._small, self._effort.seconds)
            finding = finding or self._first_failure(invariant, self._telling)
            finding = finding or self._first_failure(invariant, self._examples, self._effort.seconds)
        if finding:
            outcome.status, outcome.finding = "failed", self._smallest(invariant, finding)
        elif outcome.cases:
            outcome.status = "passed"
        outcome.reason = outcome.reason if outcome.status == "skipped" else ""
        outcome.seconds = time.monotonic() - began
        return outcome

    def _no_case(self, invariant: Invariant) -> str:
        fixed = ", ".join(f"{name}={value!r}" for name, value in self._subject.fixed.items())
        return f"needs other settings than the fixed {fixed}"

    def _fitted(self, cases: Iterable[Case]) -> list[Case]:
        return list(dict.fromkeys(map(self._subject.fit, cases)))

    @cached_property
    def _small(self) -> list[Case]:
        cases = grids.small_cases(self._subject.traits, self._loader_seed, crossed=self._effort.crossed)
        return sorted(self._fitted(cases), key=lambda case: case.complexity)

    @cached_property
    def _telling(self) -> list[Case]:
        plain = Case(6, 4)
        typed = [plain.but(dtype=dtype) for dtype in ("float64", "float16")]
        return self._fitted([*typed, plain.but(first_label=_LARGE_LABEL), *grids.telling_cases(self._loader_seed)])

    @cached_property
    def _examples(self) -> list[Case]:
        found: list[Case] = []
        workers = 3 if self._effort.crossed else 0
        self._explore(strategies.cases(max_workers=workers), found.append, self._effort.examples)
        return self._fitted(found)

    def _first_failure(self, invariant: Invariant, cases: list[Case], seconds: float = float("inf")) -> Finding | None:
        deadline, lesser = time.monotonic() + seconds, None
        for case in cases:
            if time.monotonic() > deadline:
                self._outcome.cut_short = True
                break
            if case not in self._tried and (finding := self._attempt(invariant, case)):
                if not finding.lesser:
                    return finding
                lesser = lesser or finding
        return lesser

    def _attempt(self, invariant: Invariant, case: Case) -> Finding | None:
        if not invariant.when(case):
            return None
        self._tried.add(case)
        trial = self._trials.get(case) or self._trials.setdefault(case, Trial(self._subject, case))
        trial.notes = []
        try:
            self._begin(case)
            invariant(trial)
        except CannotTell as reason:
            self._outcome.reason = str(reason)
            return None
        except AssertionError as error:
            self._outcome.cases += 1
            violation = error if isinstance(error, Violation) else Violation(describe(error))
            return Finding.of(case, violation)
        self._outcome.cases += 1
        self._outcome.notes += [note for note in dict.fromkeys(trial.notes) if note not in self._outcome.notes]
        return None

    def _smallest(self, invariant: Invariant, finding: Finding) -> Finding:
        in_order = not invariant.cases and not self._outcome.cut_short and finding.case in self._small
        if in_order or not invariant.shrinks:
            return finding
        # A crash fails many invariants alike, and is shrunk once.
        if (
            finding.breakdown
            and finding.case in self._breakdowns
            and invariant.when(self._breakdowns[finding.case].case)
        ):
            return self._breakdowns[finding.case]
        findings, deadline = {finding.case: finding}, time.monotonic() + self._effort.seconds

        def attempt(case: Case) -> None:
            case = self._subject.fit(case)
            if case not in self._tried and time.monotonic() < deadline and (found := self._attempt(invariant, case)):
                # Or else the search might slip to another, smaller fault.
                findings.update({case: found} if found.cause == finding.cause else {})
            if case in findings:
                raise _Failed

        with suppress(_Failed):
            self._explore(strategies.simpler_than(finding.case), attempt, 100)
        smallest = findings[min(findings, key=lambda case: case.complexity)]
        if smallest.breakdown:
            self._breakdowns[finding.case] = smallest
        return smallest

    def _explore(self, strategy: SearchStrategy[Case], visit: Callable[[Case], None], examples: int) -> None:
        @hypothesis.seed(self._seed)
        @hypothesis.settings(
            max_examples=examples,
            phases=(Phase.generate, Phase.shrink),
            database=None,
            deadline=None,
            derandomize=False,
            verbosity=Verbosity.quiet,
            report_multiple_bugs=False,
            suppress_health_check=list(HealthCheck),
        )
        @hypothesis.given(strategy)
        def explore(case: Case) -> None:
            visit(case)

        explore()


class _Failed(Exception):
    pass
