"""This module tries an invariant on many cases, and shrinks a failing case to a smaller one."""

import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cached_property
from typing import Literal, NamedTuple

import hypothesis
from hypothesis import HealthCheck, Phase, Verbosity
from hypothesis.strategies import SearchStrategy

from reader.testing import strategies
from reader.testing.check.outcome import Finding, Outcome
from reader.testing.harness import grids
from reader.testing.harness.case import Case
from reader.testing.harness.factory import LoaderFactory
from reader.testing.harness.trial import Trial, describe_error
from reader.testing.harness.violations import CannotTell, Violation
from reader.testing.invariants.definition import NEEDS, Invariant


class Effort(NamedTuple):
    """An effort says how long to search."""

    examples: int
    """This is the number of cases that Hypothesis generates."""
    seconds: float
    """This limits each of an invariant's grid, generated cases and shrinking. The required cases always run."""
    full_product: bool


EffortName = Literal["quick", "default", "thorough"]
EFFORTS = {"quick": Effort(10, 0.25, False), "default": Effort(40, 2, False), "thorough": Effort(500, 60, True)}
# Past what float32 holds exactly, but within int32, to which JAX narrows.
_LARGE_LABEL = 2**30 + 1


class Search:
    """A search runs invariants on one factory, and shares each case's trial among them."""

    def __init__(self, factory: LoaderFactory, effort: Effort, seed: int, before_case: Callable[[Case], None]) -> None:
        """Prepare the search. `before_case` is called with each case before it is tried."""
        self._subject, self._effort, self._seed, self._before_case = factory, effort, seed, before_case
        self._loader_seed = 1 + seed % (strategies.SEEDS - 2)
        self._trials: dict[Case, Trial] = {}
        self._loader_failures: dict[Case, Finding] = {}

    def run(self, invariant: Invariant) -> Outcome:
        capabilities = self._subject.capabilities | set(self._subject.fixed) - {"batch_size"}
        if unmet := [NEEDS[need] for need in invariant.needs if need not in capabilities]:
            return Outcome(invariant.name, "skipped", reason=f"needs {' and '.join(unmet)}")
        started = time.monotonic()
        outcome = self._outcome = Outcome(invariant.name, "skipped", reason=self._no_case_reason(invariant))
        self._tried: set[Case] = set()
        if invariant.cases:
            finding = self._first_failure(invariant, self._adapted(invariant.cases(self._loader_seed)))
        else:
            finding = self._first_failure(invariant, self._small_cases, self._effort.seconds)
            finding = finding or self._first_failure(invariant, self._required_cases)
            finding = finding or self._first_failure(invariant, self._generated_cases, self._effort.seconds)
        if finding:
            outcome.status, outcome.finding = "failed", self._shrink(invariant, finding)
        elif outcome.cases:
            outcome.status = "passed"
        outcome.reason = outcome.reason if outcome.status == "skipped" else ""
        outcome.seconds = time.monotonic() - started
        return outcome

    def _no_case_reason(self, invariant: Invariant) -> str:
        fixed = ", ".join(f"{name}={value!r}" for name, value in self._subject.fixed.items())
        return f"needs other settings than the fixed {fixed}"

    def _adapted(self, cases: Iterable[Case]) -> list[Case]:
        return list(dict.fromkeys(map(self._subject.adapt, cases)))

    @cached_property
    def _small_cases(self) -> list[Case]:
        cases = grids.small_cases(self._subject.capabilities, self._loader_seed, full_product=self._effort.full_product)
        return sorted(self._adapted(cases), key=lambda case: case.complexity)

    @cached_property
    def _required_cases(self) -> list[Case]:
        plain = Case(6, 4)
        typed = [plain.but(dtype=dtype) for dtype in ("float64", "float16")]
        return self._adapted([*typed, plain.but(first_label=_LARGE_LABEL), *grids.required_cases(self._loader_seed)])

    @cached_property
    def _generated_cases(self) -> list[Case]:
        found: list[Case] = []
        workers = 3 if self._effort.full_product else 0
        self._run_hypothesis(strategies.cases(max_workers=workers), found.append, self._effort.examples)
        return self._adapted(found)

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
            self._before_case(case)
            invariant(trial)
        except CannotTell as reason:
            self._outcome.reason = str(reason)
            return None
        except AssertionError as error:
            self._outcome.cases += 1
            violation = error if isinstance(error, Violation) else Violation(describe_error(error))
            return Finding.of(case, violation)
        self._outcome.cases += 1
        self._outcome.notes += [note for note in dict.fromkeys(trial.notes) if note not in self._outcome.notes]
        return None

    def _shrink(self, invariant: Invariant, finding: Finding) -> Finding:
        in_order = not invariant.cases and not self._outcome.cut_short and finding.case in self._small_cases
        if in_order or not invariant.shrinks:
            return finding
        # A crash fails many invariants alike, and is shrunk once.
        if (
            finding.breakdown
            and finding.case in self._loader_failures
            and invariant.when(self._loader_failures[finding.case].case)
        ):
            return self._loader_failures[finding.case]
        findings, deadline = {finding.case: finding}, time.monotonic() + self._effort.seconds

        def attempt(case: Case) -> None:
            case = self._subject.adapt(case)
            if case not in self._tried and time.monotonic() < deadline and (found := self._attempt(invariant, case)):
                # Keep only the same diagnosis, or shrinking might slip to another fault.
                findings.update({case: found} if found.cause == finding.cause else {})
            if case in findings:
                raise _Failed

        with suppress(_Failed):
            self._run_hypothesis(strategies.simpler_than(finding.case), attempt, 100)
        smallest = findings[min(findings, key=lambda case: case.complexity)]
        if smallest.breakdown:
            self._loader_failures[finding.case] = smallest
        return smallest

    def _run_hypothesis(self, strategy: SearchStrategy[Case], visit: Callable[[Case], None], examples: int) -> None:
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
    """This tells Hypothesis that a case failed, so that it goes on shrinking."""
