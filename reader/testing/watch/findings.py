"""This module judges each use of a loader, with the audit's analysis.

A script does not say what it means to do, as the caller of `audit` does. So whatever a sound script might do on
purpose is reported as unknown, and not as a problem.
"""

import dataclasses
from collections.abc import Iterator

from reader.testing.audit import randomness, ranks, sampling
from reader.testing.audit.analysis import doubted
from reader.testing.audit.leaks import Leak, find_leak
from reader.testing.audit.reading import Reading, each_reads_all
from reader.testing.audit.report import Observation
from reader.testing.watch.report import LoaderReport, WatchReport
from reader.testing.watch.uses import Use, jobs_of, uses_of
from reader.testing.watch.watcher import History

# Real data holds a few equal rows, and a fair split parts some of them.
_FEW_EQUAL_ROWS = 3


def judge(histories: list[History], notes: list[str] | None = None) -> WatchReport:
    """Report on the processes' histories, which are in the order in which they began."""
    loaders, notes = [], list(notes or ())
    for job in jobs_of([history for history in histories if history.passes]):
        uses = uses_of(job)
        leaks = _leaks(uses)
        for use in uses:
            observations = [*filter(None, _observe(use, job)), *leaks.get(id(use), ())]
            timing = max(use.timings, key=lambda timing: timing.waited)
            name, site = use.first.record.design.name, use.first.place.site
            totals = timing.passes, len(use.passes), timing.waited, max(timing.elapsed, timing.waited)
            loaders.append(LoaderReport(name, site, use.role, *totals, observations))
    if unrecorded := sum(history.unrecorded for history in histories):
        notes.append(f"{unrecorded} passes over other loaders were not recorded.")
    return WatchReport(loaders, notes)


def _observe(use: Use, job: list[History]) -> Iterator[Observation | None]:
    reading = use.reading
    yield sampling.copied_by_workers(reading)
    if use.role == "training":
        # The first pass may have been a rehearsal, so the last two that were kept decide.
        latest = Reading(use.epochs[-2:])
        yield doubted(_order(latest, max(0, len(use.epochs) - 2)), latest)
        yield randomness.draws(reading)
        if (reached := sampling.coverage(reading)) and reached.status == "problem":
            yield reached
    if use.role == "other":
        return
    name = "ranks" if use.role == "training" else "padding"
    if reading.ranks > 1:
        yield _training_shares(reading) if use.role == "training" else _evaluation_shares(reading)
    elif reading.design.share[1] > 1 or (use.role == "training" and job[0].ranks > len(job)):
        yield Observation(name, "unknown", "Only one rank was seen to read this.")


def _as_unknown(observation: Observation, text: str) -> Observation:
    return dataclasses.replace(observation, status="unknown", text=text)


def _order(reading: Reading, first_epoch: int) -> Observation:
    design = reading.design
    advice = "Call set_epoch(epoch) before each epoch, and build the loader once."
    if not design.has_set_epoch:
        advice = "Its generator is seeded anew for each epoch."
    found = randomness.order(reading, advice, first_epoch)
    is_meant_to_change = design.shuffles or (design.shuffles is None and design.has_set_epoch)
    if found.status != "problem" or (is_meant_to_change and advice in found.text):
        return found
    return _as_unknown(found, found.text.replace(advice, "The loader does not say that it shuffles."))


def _training_shares(reading: Reading) -> Observation:
    return _allowing_equal_rows(doubted(ranks.shares(reading, counts_padding=False), reading), reading)


def _evaluation_shares(reading: Reading) -> Observation:
    if each_reads_all(reading.epochs[0]):
        return Observation("padding", "ok", "Each rank evaluates on the same rows.")
    found = _allowing_equal_rows(doubted(ranks.shares(reading, counts_padding=True), reading), reading)
    if found.status == "problem" and not ranks.is_padded(reading):
        is_divided = reading.design.share[1] > 1
        return found if is_divided else _as_unknown(found, "The ranks evaluate on some of the same rows.")
    if found.status == "ok" and not reading.complete:
        found = _as_unknown(found, "Padding comes at the end of a pass, which was not seen.")
    return dataclasses.replace(found, name="padding")


def _allowing_equal_rows(found: Observation, reading: Reading) -> Observation:
    is_by_index = reading.indexed and reading.one_dataset
    if found.status != "problem" or is_by_index or found.count >= max(_FEW_EQUAL_ROWS, len(reading.rows[0]) / 100):
        return found
    return _as_unknown(found, f"{found.count} rows come on two ranks. They are padding, or equal rows in the data.")


def _leaks(uses: list[Use]) -> dict[int, list[Observation]]:
    """Compare each evaluation with what its model had been trained on by then. The keys are the uses' ids."""
    found: dict[int, tuple[Observation, bool]] = {}
    evaluations = [use for use in uses if use.role == "evaluation" and use.model]
    for held in evaluations:
        epochs = [own[:1] if each_reads_all(own) else own for own in held.epochs]
        verdicts = [
            _leak(find_leak(use.reading, Reading(epochs)), use, held)
            for use in uses
            if use.role == "training" and use.model == held.model
            if held.first.role or use.first.began < held.passes[0][-1].began
        ]
        if verdicts:
            found[id(held)] = max(verdicts, key=lambda pair: ("ok", "unknown", "problem").index(pair[0].status))
    clean = {use.model for use in evaluations if id(use) in found and not found[id(use)][0].count}
    observations = {}
    for held in evaluations:
        if id(held) in found:
            observation, is_within = found[id(held)]
            if observation.status == "problem" and is_within and held.model in clean:
                text = f"{observation.text} Another loader is held out, so this may be meant as a training metric."
                observation = _as_unknown(observation, text)
            observations[id(held)] = [observation]
    return observations


def _leak(leak: Leak, training: Use, held: Use) -> tuple[Observation, bool]:
    """Return the verdict, and whether all of the evaluation's rows may be training rows."""
    found, trained = leak.observation, training.reading
    if held.first.role or not found.count:
        return found, False
    is_seen_whole = all(_is_seen_whole(use.reading, by_index=leak.by_index) for use in (training, held))
    own, others = held.reading.design.population, trained.design.population
    if leak.share_of_training > 0.95 or (not is_seen_whole and own and others and own >= others):
        return Observation("validation", "ok", "This evaluates on the training set.", found.count), False
    if found.status == "problem" and not leak.by_index and found.count < _FEW_EQUAL_ROWS:
        return _as_unknown(found, f"{found.text} So few may be equal rows in the data."), False
    is_within = leak.share_of_validation > 0.9 or not _is_seen_whole(trained, by_index=leak.by_index)
    return found, is_within


def _is_seen_whole(reading: Reading, *, by_index: bool) -> bool:
    """Return whether each of the loader's rows would have been recognised."""
    design = reading.design
    if not reading.complete or design.replacement or design.partial or design.share[1] > reading.ranks:
        return False
    return by_index or (not reading.distortion and all(own.by_content().finished for own in reading.epochs[0]))
