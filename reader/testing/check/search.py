"""This module tries an invariant on many cases, and keeps the smallest case of each kind of failure."""

import dataclasses
import math
import time
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Literal, NamedTuple

import hypothesis
from hypothesis import HealthCheck, Phase, Verbosity

from reader.testing import strategies
from reader.testing.check.judging import READING, Verdict
from reader.testing.check.outcome import Finding, Outcome
from reader.testing.check.shrinking import shrink
from reader.testing.harness import grids
from reader.testing.harness.case import Case
from reader.testing.harness.causes import Cause
from reader.testing.harness.factory import LoaderFactory
from reader.testing.harness.probe import PROBE_CASE
from reader.testing.invariants.definition import NEEDS, Invariant


class Effort(NamedTuple):
    """An effort is a count of cases, so the verdict is the same on a slow machine. The required ones come on top."""

    grid: int
    """This is the most cases that are taken from the grid, at even spaces."""
    examples: int
    """This is the number of cases that Hypothesis generates."""
    full_product: bool


EffortName = Literal["quick", "default", "thorough"]
EFFORTS = {"quick": Effort(30, 10, False), "default": Effort(400, 40, False), "thorough": Effort(20_000, 500, True)}
# Past what float32 holds exactly, but within int32, to which JAX narrows.
_LARGE_LABEL = 2**30 + 1
# Each further try would cost a timeout or a process.
_NOT_SHRUNK = (Cause.HANG, Cause.CRASH, Cause.WAITS_FOR_DEAD_WORKER)
_Signature = tuple[str, str]


class Search:
    """A search runs invariants on one factory."""

    def __init__(
        self, factory: LoaderFactory, effort: Effort, seed: int, judge: Callable[[str, Case, frozenset[str]], Verdict]
    ) -> None:
        self._factory, self._effort, self._seed, self._judge = factory, effort, seed, judge
        self._loader_seed = 1 + seed % (strategies.SEEDS - 2)
        self._allow: frozenset[str] = frozenset(factory.options.allow)

    def run(self, invariant: Invariant, reported: dict[_Signature, str]) -> Outcome:
        """`reported` says which earlier invariant has reported each way in which the loader breaks down."""
        capabilities = self._factory.capabilities | set(self._factory.fixed) - {"batch_size"}
        if unmet := [NEEDS[need] for need in invariant.needs if need not in capabilities]:
            return self._skipped(invariant, unmet, reported)
        started, fixed = time.monotonic(), ", ".join(f"{k}={v!r}" for k, v in self._factory.fixed.items())
        outcome = Outcome(invariant.name, "skipped", reason=f"needs other settings than the fixed {fixed}")
        failures: dict[_Signature, list[Finding]] = {}
        verdicts: dict[Case, Verdict] = {}
        for case in filter(invariant.when, self._cases(invariant)):
            verdict = verdicts[case] = self._judge(invariant.name, case, self._allow)
            new = [finding for finding in verdict.findings if finding.signature not in reported]
            for finding in new:
                failures.setdefault(finding.signature, []).append(finding)
            if verdict.undecided is not None:
                outcome.reason = verdict.undecided
            elif verdict.findings and not new:
                outcome.reason = f"needs a loader that runs: see {reported[verdict.findings[0].signature]}"
            else:
                outcome.cases += 1
                outcome.notes += [note for note in dict.fromkeys(verdict.notes) if note not in outcome.notes]
        outcome.findings = [
            dataclasses.replace(
                self._smallest(invariant, found, verdicts), allow=self._design(invariant, found, verdicts)
            )
            for found in failures.values()
            if not _is_coincidence(found, failures.values())
        ]
        if outcome.cases:
            outcome.status, outcome.reason = "failed" if failures else "passed", ""
        outcome.seconds = time.monotonic() - started
        return outcome

    def _skipped(self, invariant: Invariant, unmet: list[str], reported: dict[_Signature, str]) -> Outcome:
        """A loader that does not run at all may well have what is needed, so that must not pass for a skip."""
        if "unprobed" in self._factory.capabilities:
            found = self._judge(READING, self._factory.adapt(PROBE_CASE), self._allow).findings
            if new := [finding for finding in found if finding.signature not in reported]:
                return Outcome(invariant.name, "failed", cases=1, findings=new)
        return Outcome(invariant.name, "skipped", reason=f"needs {' and '.join(unmet)}")

    def _smallest(self, invariant: Invariant, found: list[Finding], verdicts: dict[Case, Verdict]) -> Finding:
        found, first = list(found), min(found, key=lambda finding: finding.case.complexity)

        def fails(case: Case) -> bool:
            if invariant.when(case := self._factory.adapt(case)) and case not in verdicts:
                verdicts[case] = self._judge(invariant.name, case, self._allow)
            same = [f for f in verdicts[case].findings if f.signature == first.signature] if case in verdicts else []
            found.extend(same)
            return bool(same)

        if invariant.shrinks and first.cause not in _NOT_SHRUNK:
            shrink(first.case, fails)
        return min(found, key=lambda finding: finding.case.complexity)

    def _design(self, invariant: Invariant, found: list[Finding], verdicts: dict[Case, Verdict]) -> str:
        """Return the design under which this failure is gone from its first and last cases, and no other appears."""
        cases = list(dict.fromkeys(finding.case for finding in found))

        def is_gone(case: Case, design: str) -> bool:
            others = {finding.signature for finding in verdicts[case].findings} - {found[0].signature}
            return all(
                f.signature in others for f in self._judge(invariant.name, case, self._allow | {design}).findings
            )

        designs = (design for finding in found if isinstance(finding.cause, Cause) for design in finding.cause.designs)
        for design in dict.fromkeys(design for design in designs if design not in self._allow):
            if all(is_gone(case, design) for case in cases[:3] + cases[3:][-3:]):
                return design
        return ""

    def _cases(self, invariant: Invariant) -> list[Case]:
        return self._adapted(invariant.cases(self._loader_seed)) if invariant.cases else self._usual_cases

    def _adapted(self, cases: Iterable[Case]) -> list[Case]:
        return list(dict.fromkeys(map(self._factory.adapt, cases)))

    @cached_property
    def _usual_cases(self) -> list[Case]:
        self._factory.heartbeat(math.inf)  # This time is not the loader's.
        effort, seed, plain = self._effort, self._loader_seed, Case(6, 4)
        small = self._adapted(grids.small_cases(self._factory.capabilities, seed, full_product=effort.full_product))
        small.sort(key=lambda case: case.complexity)
        taken = [small[index * len(small) // effort.grid] for index in range(effort.grid)]
        typed = [plain.but(dtype="float64"), plain.but(dtype="float16"), plain.but(first_label=_LARGE_LABEL)]
        return self._adapted([*taken, *typed, *grids.required_cases(seed), *self._generated_cases()])

    def _generated_cases(self) -> list[Case]:
        found: list[Case] = []

        @hypothesis.seed(self._seed)
        @hypothesis.settings(
            max_examples=self._effort.examples,
            phases=(Phase.generate,),
            database=None,
            deadline=None,
            derandomize=False,
            verbosity=Verbosity.quiet,
            suppress_health_check=list(HealthCheck),
        )
        @hypothesis.given(strategies.cases(max_workers=3 if self._effort.full_product else 0))
        def generate(case: Case) -> None:
            found.append(case)

        generate()
        return found


def _is_coincidence(found: list[Finding], kinds: Iterable[list[Finding]]) -> bool:
    """A loader that always loses one row will, in some cases, lose just its last minibatch or all that it has."""
    losses = {len(finding.missing) for finding in found}
    general = (others for others in kinds if others[0].cause in (Cause.OFF_BY_ONE, Cause.RANK_REMAINDER_DROPPED))
    is_special = found[0].cause in (Cause.LAST_MINIBATCH_DROPPED, Cause.LOADER_EXHAUSTED)
    return is_special and any(losses <= {len(finding.missing) for finding in others} for others in general)
