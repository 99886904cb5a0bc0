"""The real trainers on 1 to 3 ranks: each row once an epoch or evaluation, and the same batches after a resume."""

import functools
import json
import re

import pytest

from tests.trainers.cases import CASES, EPOCHS
from tests.trainers.launching import launch

pytestmark = pytest.mark.peers
ON_THREE = "reader of sequences-True-2|items-True-2|split"
RUNS = [(case, ranks) for ranks in (1, 2, 3) for case in CASES if ranks < 3 or re.search(ON_THREE, str(case))]


@pytest.fixture(scope="module")
def launched(tmp_path_factory):
    @functools.cache  # A launch takes long, so it runs all of its trainer's cases.
    def launched(trainer, ranks):
        folder = tmp_path_factory.mktemp(f"{trainer}-{ranks}")
        return folder, launch(ranks, "-m", "tests.trainers.run_cases", trainer, folder, ON_THREE * (ranks == 3))

    return launched


@pytest.fixture(
    params=[pytest.param(run, marks=[pytest.mark.long] * (run[1] == 3)) for run in RUNS],
    ids=lambda run: f"{run[0]}-on-{run[1]}",
)
def run(request, launched):
    case, ranks = request.param
    folder, result = launched(case.trainer, ranks)
    files = [folder / str(case) / f"rank-{rank}.json" for rank in range(ranks)]
    assert all(file.exists() for file in files), result.stderr[-6000:]
    return case, [json.loads(file.read_text()) for file in files]


def test_each_epoch_trains_on_each_row_once(run):
    case, logs = run
    # A rank with no row left for the last step repeats one, and takes no gradient from it.
    steps = [
        step for log in logs for step, has_gradient in zip(log["seen"], log["gradients"], strict=True) if has_gradient
    ]
    assert case.batch_size == 1 or len(steps) == sum(len(log["seen"]) for log in logs)
    epochs = [[row for number, ids, _ in steps if number == epoch for row in ids] for epoch in range(EPOCHS)]
    assert [sorted(rows) for rows in epochs] == [list(range(case.rows))] * EPOCHS
    assert case.data == "stateful stream" or len(set(map(tuple, epochs))) == EPOCHS


def test_each_evaluation_counts_each_row_once(run):
    case, logs = run
    wholes = [log["evaluations"] for log in logs]
    assert {evaluation["epoch"] for evaluation in wholes[0]} == set(range(EPOCHS * case.validates))
    resumed = zip(*([resume["evaluations"] for resume in log["resumes"]] for log in logs))
    for of_each_rank in (wholes, *resumed):
        for shares in zip(*of_each_rank, strict=True):
            rows = shares[0].get("all") or [row for share in shares for row in share["own"]]
            # A step with a collective must be run on every rank, and so may see a filler.
            assert sorted(set(rows) if case.option == "logs each step" else rows) == list(range(case.rows))
            assert [share["mean"] for share in shares] == pytest.approx([(case.rows - 1) / 2] * len(logs))


def test_a_resumed_run_sees_the_same_batches(run):
    for log in run[1]:
        assert len(log["resumes"]) > 2
        for resume in log["resumes"]:
            assert resume["seen"] == log["seen"][resume["done"] :], resume["way"]


def test_a_resumed_run_reads_no_skipped_row(run):
    case, logs = run
    replays = case.data == "stream" or (case.trainer, case.data, len(logs) > 1) == (
        "accelerate",
        "stateful stream",
        True,
    )
    for resumes in zip(*(log["resumes"] for log in logs)):
        if replays or (case.data == "stateful stream" and "an error" in resumes[0]["way"] and len(logs) > 1):
            continue
        served = sum(len(ids) for resume in resumes for _, ids, _ in resume["seen"])
        evaluated = len(resumes[0]["evaluations"]) * (case.rows + (len(logs) - 1) * (case.batch_size == 1))
        assert sum(resume["reads"] for resume in resumes) <= served + evaluated, resumes[0]["way"]
