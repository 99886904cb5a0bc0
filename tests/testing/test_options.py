"""Kinds of failure, declared designs, and the options that make a factory cheap."""

import itertools
import os
import subprocess
import sys
import time

import numpy as np
import pytest

from fixtures import sound
from fixtures.broken import cutting, reported, sharing, shuffles
from fixtures.broken.parts import Passes, cut, order_of, padded, serve
from reader import ArgumentError
from reader.testing import Decline, check


def kinds(report):
    return [f"{outcome.name}:{finding.kind}" for outcome in report.outcomes for finding in outcome.findings]


def pads(offset):
    def make(features, labels, batch_size, shuffle, seed, epoch, rank, world_size):
        order = order_of(len(labels), shuffle, seed + offset * rank, epoch)
        own = np.resize(order, len(order) + -len(order) % world_size)[rank::world_size]
        return serve(features, labels, cut(own, batch_size))

    return make


@pytest.mark.parametrize(
    ("make", "name", "wanted"),
    [
        (pads(1), "shards", {"shards_padded", "ranks_overlap"}),
        (reported.each_worker_counts_the_epoch, "workers", {"workers_reorder", "workers_change_length"}),
        (
            reported.WorkersKeepTheLoadedState,
            "resume",
            {"state_counts_prefetched", "skip_outlives_epoch", "empty_epoch_after_restore"},
        ),
        (reported.ReplaysAfterARestore, "resume", {"raises_IndexError", "position_not_restored"}),
        (cutting.cntk_loses_a_last_line, "coverage", {"off_by_one"}),
    ],
)
def test_each_kind_of_failure_is_reported_once(make, name, wanted):
    assert sorted(finding.kind for finding in check(make, only=[name])[name].findings) == sorted(wanted)


def test_an_expected_failure_covers_one_kind():
    def status(make, *names):
        return check(make, only=["shards"], expected_failures=dict.fromkeys(names, "known"), effort="quick")["shards"]

    assert status(pads(0), "shards").status == "failed as expected"
    assert "'shards:ranks_overlap'" in status(pads(1), "shards").notes[0]
    assert status(pads(1), "shards").status == status(pads(0), "shards:ranks_overlap").status == "failed"
    assert status(pads(1), "shards:shards_padded").finding.kind == "ranks_overlap"
    assert status(pads(1), "shards:shards_padded", "shards:ranks_overlap").status == "failed as expected"


def by_blocks(mixes_blocks):
    def make(features, labels, batch_size, shuffle, seed, epoch):
        random, count = np.random.default_rng([seed, epoch]), len(labels)
        places = random.permutation(count) if mixes_blocks else np.arange(count)
        order = np.argsort(places[np.arange(count) // 8] + random.random(count)) if shuffle else range(count)
        return serve(features, labels, cut(order, batch_size))

    return make


def by_workers(lost):
    def make(features, labels, batch_size, drop_last, num_workers):
        ids = range(lost * (num_workers > 1), len(labels))
        shares = [cut(ids[worker :: num_workers or 1], batch_size) for worker in range(num_workers or 1)]
        groups = [group for step in itertools.zip_longest(*shares) for group in step if group is not None]
        return serve(features, labels, [group for group in groups if len(group) == batch_size or not drop_last])

    return make


def with_replacement(reach):
    def make(features, labels, batch_size, shuffle, seed, epoch):
        drawn = np.random.default_rng([seed, epoch]).integers(0, max(1, len(labels) * reach), len(labels))
        return serve(features, labels, cut(drawn if shuffle else range(len(labels)), batch_size))

    return make


def afresh(extra):
    def make(features, labels, batch_size, shuffle, seed, epoch, epoch_size):
        size = epoch_size + extra if epoch_size else len(labels)
        return serve(features, labels, cut(np.resize(order_of(len(labels), shuffle, seed, epoch), size), batch_size))

    return make


DESIGNS = {
    "padding": (pads(0), pads(1)),
    "block_shuffle": (by_blocks(True), by_blocks(False)),
    "worker_order": (by_workers(0), by_workers(1)),
    "replacement": (with_replacement(1), with_replacement(0.9)),
    "fresh_epochs": (afresh(0), afresh(1)),
}


@pytest.mark.parametrize("design", DESIGNS)
@pytest.mark.slow
def test_a_design_narrows_the_invariants_and_is_suggested(design):
    right, wrong = DESIGNS[design]
    undeclared = check(right, effort="quick")
    assert {finding.allow for outcome in undeclared.outcomes for finding in outcome.findings} == {design}, undeclared
    assert f"allow=[{design!r}]" in str(undeclared)
    declared = check(right, allow=[design])
    assert declared.ok, declared
    assert set(undeclared.failed) <= set(declared.passed)
    assert not check(wrong, allow=[design], effort="quick").ok


@pytest.mark.parametrize("make", [sharing.every_rank_reads_everything, shuffles.ignores_the_seed])
def test_all_designs_together_do_not_hide_other_faults(make):
    assert not check(make, allow=list(DESIGNS), effort="quick").ok


class Living:
    epoch = 0

    def __init__(self, features, labels, batch_size, seed):
        self.epoch_of = lambda epoch: serve(features, labels, cut(order_of(len(labels), True, seed, epoch), batch_size))

    def __iter__(self):
        return iter(self.epoch_of(self.epoch))


def test_before_epoch_drives_one_loader_and_is_in_the_script(tmp_path):
    assert check(Living, effort="quick").failed == ["reshuffle"]
    assert check(Living, before_epoch=lambda loader, epoch: setattr(loader, "epoch", epoch), effort="quick").ok
    outcome = check(Living, only=["reshuffle"], before_epoch=lambda loader, epoch: None)["reshuffle"]
    assert outcome.finding.calls[:3] == (
        "loader = make(features, labels, batch_size=4, seed=0)",
        "before_epoch(loader, 0)",
        "list(loader)",
    )
    assert "before_epoch=before_epoch" in outcome.script


def test_a_failure_to_resume_lists_its_calls():
    finding = check(reported.WorkersKeepTheLoadedState, only=["resume"])["resume"].finding
    calls = [call.partition("(")[0] for call in finding.calls]
    assert calls[:4] == ["loader = make", "state = loader.state_dict", "loader = make", "loader.load_state_dict"]


def test_a_factory_that_raises_gives_one_finding_and_one_that_declines_none():
    def refusing(error):
        def make(features, labels, batch_size, shuffle, seed, epoch):
            if batch_size % 2 == 0:
                raise error("needs an odd size")
            return sound.plain(features, labels, batch_size, shuffle, False, seed, epoch)

        return make

    assert kinds(check(refusing(ValueError), effort="quick")) == ["coverage:raises_ValueError"]
    report = check(refusing(Decline), effort="quick")
    assert (report.ok, report["seeding"].reason) == (True, "needs an odd size")
    assert {"coverage", "order"} <= set(report.passed)


def test_a_loader_that_raises_when_it_is_probed_is_never_ok():
    def needs_workers(features, labels, batch_size, shuffle, seed, num_workers):
        if not num_workers:
            raise ValueError("persistent workers need workers")
        return sound.Resumable(features, labels, batch_size, shuffle, seed)

    assert check(needs_workers, only=["resume"], fixed={"batch_size": 2})["resume"].cases > 1
    assert kinds(check(lambda features, labels: 1 / 0, only=["resume", "length"])) == [
        "length:raises_ZeroDivisionError"
    ]


def test_a_folder_is_written_once_for_its_data_and_is_removed():
    written = []

    def make(features, labels, batch_size, files, folder):
        if not any(folder.iterdir()):
            written.append(folder)
            for file, ids in enumerate(np.array_split(np.arange(len(labels)), files)):
                np.savez(folder / f"{file:02}", x=features[ids], y=labels[ids])
        parts = [np.load(file) for file in sorted(folder.iterdir())]
        assert len(parts) == files <= len(labels) <= 100
        return sound.slices(*(np.concatenate([part[name] for part in parts]) for name in "xy"), batch_size)

    assert check(make, only=["coverage", "values"], max_samples=100, effort="quick", isolate=False).ok
    assert len(written) == len(set(written)) > 10
    assert not any(folder.exists() for folder in written)


def test_setting_up_is_no_hang():
    def make(features, labels):
        time.sleep(1 if len(labels) > 60_000 else 0)
        return [(features, labels)]

    assert check(make, only=["coverage"], timeout=0.5, effort="quick").ok


def test_the_cases_do_not_depend_on_the_clock(monkeypatch):
    def counts():
        return [outcome.cases for outcome in check(sound.plain, only=["coverage", "uniformity"]).outcomes]

    usual, ticks, real = counts(), itertools.count(), time.monotonic
    main = os.getpid()
    monkeypatch.setattr(time, "monotonic", lambda: real() + 100 * next(ticks) * (os.getpid() != main))
    assert counts() == usual


def test_keys_name_the_parts_of_a_minibatch(tmp_path):
    def make(features, labels, batch_size):
        return ({"input_ids": x.copy(), "target": y.copy()} for x, y in sound.slices(features, labels, batch_size))

    assert check(make, keys={"features": "input_ids", "labels": lambda batch: batch["target"]}, effort="quick").ok
    swapped = check(make, keys={"features": "input_ids", "labels": lambda batch: batch["target"][::-1]}, effort="quick")
    result = subprocess.run([sys.executable, "-c", swapped["alignment"].script], capture_output=True, text=True)
    assert "FAILED alignment" in result.stderr


@pytest.mark.parametrize("weights", [np.ones_like, lambda labels: 1 + labels % 2, lambda labels: 1 / (1 + labels)])
def test_sample_weights_are_no_noise(weights):
    def make(features, labels, batch_size):
        return Passes(
            lambda _: ((x.copy(), y.copy(), weights(y)) for x, y in sound.slices(features, labels, batch_size))
        )

    report = check(make, effort="quick")
    assert (report.ok, report["augmentation"].status) == (True, "skipped"), report


def test_a_batch_size_may_count_sequences():
    def make(sequences, labels, batch_size, drop_last):
        groups = cut(range(len(labels) - len(labels) % batch_size * drop_last), batch_size)
        return [(padded(sequences, ids), labels[ids]) for ids in groups]

    report = check(make, effort="quick")
    assert (report.ok, {"budget", "batch_sizes"} <= set(report.passed)) == (True, True), report


def test_a_state_dict_that_only_hands_on_is_no_state():
    class Wrapper(list):
        def state_dict(self):
            return self.inner.state_dict()

        load_state_dict = state_dict

    assert "resume" in check(lambda features, labels: Wrapper([(features.copy(), labels.copy())])).skipped


def test_a_loader_that_drops_duplicates_is_caught():
    def make(features, labels):
        first = np.sort(np.unique(features, axis=0, return_index=True)[1])
        yield features[first], labels[first]

    assert check(make, only=["coverage"], effort="quick")["coverage"].finding.case.duplicates


@pytest.mark.parametrize(
    "options",
    [
        {"allow": ["pading"]},
        {"keys": {"x": 0}},
        {"max_samples": 5},
        {"before_epoch": 1},
        {"processes": True, "isolate": False},
    ],
)
def test_wrong_options_are_refused(options):
    with pytest.raises(ArgumentError):
        check(sound.slices, **options)
