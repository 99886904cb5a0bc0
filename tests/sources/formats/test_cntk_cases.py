"""CNTK's own tests of its text format reader, and what CNTK 2.7 was seen to do."""

import json
from pathlib import Path

import numpy as np
import pytest

from reader import DataError, DataReader, sources
from tests.support import drain, everything

CNTK = Path(__file__).parents[4] / "shared" / "data" / "cntk"


def records(name, keep=lambda record: True):
    if not CNTK.is_dir():
        return [pytest.param(None, marks=pytest.mark.skip("the outside data in ../shared/data is absent"))]
    return [pytest.param(record, id=record["id"]) for record in json.loads((CNTK / name).read_text()) if keep(record)]


def sequences_of(minibatch, name):
    rows = minibatch[name].toarray() if hasattr(minibatch[name], "toarray") else minibatch[name]
    return np.split(rows, minibatch.get(f"{name}_offsets", range(minibatch.size + 1))[1:-1])


def in_lanes(sequences):
    """Each sequence goes into the first lane with room, and the lanes are read a time step at a time."""
    width, lanes = max(map(len, sequences)), []
    for sequence in sequences:
        lane = next((lane for lane in lanes if len(lane) + len(sequence) <= width), None)
        lanes.append(list(sequence)) if lane is None else lane.extend(sequence)
    return [lane[time] for time in range(width) for lane in lanes if time < len(lane)]


def epochs_of(case):
    reader = DataReader.from_config_file(CNTK / case["config"], section=case["config_section"], root=CNTK / "ctf/data")
    for epoch in range(case["epochs"]):
        reader.StartDistributedMinibatchLoop(case["minibatch_size"], epoch, *case["subset"], case["epoch_size"])
        yield list(iter(reader.GetMinibatch, None))


@pytest.mark.parametrize("case", records("cases.json", lambda case: case["id"].startswith("ctf_")))
def test_cntks_case(case):
    if case["id"] == "ctf_duplicate_inputs":
        with pytest.raises(DataError, match="line 1, column 19: 'F2' is on this line twice"):
            list(epochs_of(case))
        return
    epochs = list(epochs_of(case))
    if case["id"].startswith("ctf_blank_lines"):
        # The blank line is no sample, so an epoch of three goes on into the next sweep.
        served = [sorted(minibatch["features"].ravel()) for minibatch in epochs[0]]
        assert served == ([[1, 2], [1]] if "ignored" in case["id"] else [[1, 2]])
        return
    if case["id"] == "ctf_no_data_for_worker":
        # Rank 1 of 2 gets the later half of each minibatch, which of one sequence is that one.
        assert [[minibatch["features"].shape for minibatch in epoch] for epoch in epochs] == [[(2, 100)] * 5] * 10
        return
    assert [[minibatch.global_samples for minibatch in epoch] for epoch in epochs] == case["minibatch_sizes_derived"]
    names = [stream["name"] for stream in case["streams"]]
    assert {epochs[0][0][name].dtype.name for name in names} == {
        "float32" if case["precision"] == "float" else "float64"
    }
    found = [in_lanes(sequences_of(minibatch, name)) for epoch in epochs for minibatch in epoch[:10] for name in names]
    wanted = np.array((CNTK / case["expected"]).read_text().split(), float)
    np.testing.assert_allclose(np.concatenate([row for rows in found for row in rows]), wanted, rtol=1e-5)


def is_plain(record):
    return record["source"]["randomize"] is False and record["partition"] == [0, 1]


@pytest.mark.parametrize("record", records("observed/minibatches.json", is_plain))
def test_observed_minibatches(record):
    source = sources.ctf(CNTK / "observed" / record["data"], record["streams"])
    calls, limit = [call for call in record["calls"] if "streams" in call], record["source"].get("max_samples", 2**62)
    reader, flat, position = DataReader(source, shuffle=False), [], 0
    sweep = len(source) if source.lengths() is None else source.lengths().sum()
    reader.StartMinibatchLoop(calls[0]["requested"], 0, min(limit, calls[-1]["position_after"]))
    for minibatch in reader:
        flat += [sequence.ravel().tolist() for sequence in sequences_of(minibatch, "x")]
    assert flat == [sequence for call in calls for sequence in call["streams"]["x"]["sequences"]]
    reader.StartMinibatchLoop(1, 0, min(limit, sweep))
    for call in calls:
        if call["position_after"] <= sweep or position < limit <= sweep:
            state = reader.state_dict()
            reader.load_state_dict(state)
            reader.StartMinibatchLoop(call["requested"], 0)
            minibatch = reader.GetMinibatch()
            for name, stream in call["streams"].items():
                assert [sequence.ravel().tolist() for sequence in sequences_of(minibatch, name)] == stream["sequences"]
            assert minibatch.sweep_end == call["sweep_end"]
        position = call["position_after"]


OURS = {
    "leading_dot": [[[0.5, 1]]],
    "blank_line": [[[1, 2]], [[3, 4]]],
    "trailing_blank_line": [[[1, 2]]],
    "comment_only_line": [[[1, 2]]],
}


@pytest.mark.filterwarnings("ignore::reader.DataWarning")
@pytest.mark.parametrize("record", records("observed/parsing.json"))
def test_observed_parsing(write, record):
    given = record["deserializer"]
    options = {"max_errors": given.get("maxErrors", 0), "skip_sequence_ids": given.get("skipSequenceIds", False)}
    wanted = OURS.get(record["id"]) or record.get("sequences", {}).get("x")
    if wanted is None:
        with pytest.raises(DataError, match=r"line \d"):
            sources.ctf(write(record["text"]), record["streams"], **options)
    else:
        minibatch = DataReader(
            sources.ctf(write(record["text"]), record["streams"], **options), 99, shuffle=False
        ).GetMinibatch()
        assert [sequence.tolist() for sequence in sequences_of(minibatch, "x")] == wanted


@pytest.mark.parametrize("case", records("cases.json", lambda case: case["id"].startswith("ctf_") and case["expected"]))
@pytest.mark.filterwarnings("ignore::reader.DataWarning")
def test_inferred_streams_are_the_configs(case):
    inferred = sources.ctf(CNTK / case["data"], dtype="float64")
    for stream in case["streams"]:
        is_sparse, (dim,) = (
            getattr(inferred.forms.get(stream["alias"]), "sparse", False),
            inferred.stream(stream["alias"]).shape,
        )
        assert is_sparse == (stream["format"] == "sparse")
        assert dim <= stream["dim"] if is_sparse else dim == stream["dim"]


@pytest.mark.parametrize("name", ["agaricus.txt.test", "heart_scale"])
def test_libsvm_files(shared, name):
    source = sources.libsvm(shared / "libsvm" / name, dtype="float64")
    features, labels = everything(source).values()
    assert json.loads((shared / "expected.json").read_text())["libsvm"][f"libsvm/{name}"] == {
        "rows": len(source),
        "min_index": features.indices.min() + 1,
        "max_index": features.shape[1],
        "stored_values": features.nnz,
        "feature_sum": pytest.approx(features.sum()),
        "class_counts": dict(zip(source.classes, np.bincount(labels))),
    }
    assert sorted(sample for ids in drain(DataReader(source, 100)) for sample in ids) == list(range(len(source)))
