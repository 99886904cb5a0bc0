"""States that 0.2.0 saved still load after the changelog's upgrade steps, and give the rows that 0.2.0 gave.

The literals were made by 0.2.0, on each file without the step. Never renew them with a later release.
"""

import pytest

from reader import DataReader, ReaderError, sources

# Of four rows in minibatches of two, after the first.
STATE = {
    "version": 1,
    "epoch": 0,
    "offset": 2,
    "epoch_size": 4,
    "minibatch_size": 2,
    "samples": 4,
    "seed": 3,
    "shuffle": True,
    "window": None,
    "replacement": False,
}
REMAINING_IDS = [1, 0]

# For each change: the file, the options that a program had, and the upgrade step.
TABLES = {
    "large whole numbers": ("x,y\n50331649,0\n1,1\n2,0\n3,1\n", {}, {"dtype": "float32"}),
    "quoted codes": ('x,y\n1,"07"\n2,"7"\n3,"1"\n4,"1"\n', {}, {"classes": {"07": 7, "7": 7, "1": 1}}),
    "1.1 and 1.10": ("k,y\n1.1,0\n1.10,1\n2,0\n2,1\n", {"categorical": ["k"]}, {"categories": {"k": ["1.10", "2"]}}),
    "negative labels": ("x,y\n1,-1\n2,0\n3,1\n4,0\n", {}, {"classes": [-1, 0, 1]}),
    "letter case": ("x,y\n1,low\n2,Low\n3,high\n4,low\n", {}, {"classes": ["Low", "high", "low"]}),
    "Unicode forms": ("x,y\n1,e\u0301\n2,f\n3,a\n4,f\n", {}, {"classes": ["a", "e\u0301", "f"]}),
    "only True": ("x,y\n1,True\n2,True\n3,True\n4,True\n", {}, {"classes": ["True"]}),
    "index column": ("index,x,y\n0,5,0\n1,6,1\n2,7,0\n3,8,1\n", {}, {"features": ["index", "x"]}),
    "row names": ('"a" "b" "y"\n"9" 5 1 0\n"1" 6 1 1\n"4" 7 1 0\n"3" 8 1 1\n', {}, {"features": [0, 1, 2]}),
    "prose": (
        "0\troom 5\t0\n1\troom 6\t1\n2\troom 7\t0\n3\troom 8\t1\n",
        {"label": 2, "features": [0]},
        {"delimiter": " "},
    ),
}
# For each change, the class folders. The step is `classes=sorted(folders)`.
FOLDERS = {
    "numbered folders": ["1", "2", "10", "3"],
    "split folders": ["train", "val", "test", "dev"],
    "twin folders": ["cat", "Cat", "dog", "eel"],
}
# What 0.2.0 gave: the type of the features, the fingerprints of features and labels, and the remaining rows of each.
RELEASED = {
    "large whole numbers": ("float32[1]", ("675853a6f016a645", "01c84f606ffe38ee"), [[1], [50331648]], [1, 0]),
    "quoted codes": ("float32[1]", ("ad73b9acd6e4a74b", "16eb02a6c8a36cea"), [[2], [1]], [7, 7]),
    "1.1 and 1.10": ("float32[2]", ("4e8b04ae3930af08", "01c84f606ffe38ee"), [[1, 0], [1, 0]], [1, 0]),
    "negative labels": ("float32[1]", ("ad73b9acd6e4a74b", "359ad77c04cfcb7e"), [[2], [1]], [1, 0]),
    "letter case": ("float32[1]", ("ad73b9acd6e4a74b", "600970fbc9fbf307"), [[2], [1]], [0, 2]),
    "Unicode forms": ("float32[1]", ("ad73b9acd6e4a74b", "5b108f62e833cc1b"), [[2], [1]], [2, 1]),
    "only True": ("float32[1]", ("ad73b9acd6e4a74b", "66687aadf862bd77"), [[2], [1]], [0, 0]),
    "index column": ("float32[2]", ("c2a7c81bf95caa9b", "01c84f606ffe38ee"), [[1, 6], [0, 5]], [1, 0]),
    "row names": ("float32[3]", ("17e3dfba905ee3d2", "01c84f606ffe38ee"), [[1, 6, 1], [9, 5, 1]], [1, 0]),
    "prose": ("float32[1]", ("4c9c4f354e74153d", "f4821f9184f9cca1"), [[1], [0]], [6, 5]),
    "numbered folders": ("uint8[1, 1, 1]", ("1cf97d47585764ae", "a1e03200f1f82ad2"), [[2], [0]], [1, 0]),
    "split folders": ("uint8[1, 1, 1]", ("80569c3f63c420da", "a1e03200f1f82ad2"), [[2], [3]], [1, 0]),
    "twin folders": ("uint8[1, 1, 1]", ("98c2e954e7c36dd0", "a1e03200f1f82ad2"), [[0], [1]], [1, 0]),
}


def table(write, change, *, upgraded):
    text, options, step = TABLES[change]
    return sources.table(write(text), **{"label": -1, **options, **(step if upgraded else {})})


def folders(root, change, *, upgraded):
    for shade, name in enumerate(FOLDERS[change]):
        (root / name).mkdir(exist_ok=True)
        # Written out, since a state knows a picture by its file's bytes, which an encoder may change.
        (root / name / "a.pgm").write_bytes(b"P5 1 1 255\n" + bytes([shade]))
    return sources.images(root, classes=sorted(FOLDERS[change]) if upgraded else None, color="grey")


def released_state(change):
    features, fingerprints = RELEASED[change][:2]
    streams = {"features": features, "labels": "int64[]"}
    return {**STATE, "streams": streams, "fingerprint": dict(zip(streams, fingerprints))}


def remaining(source, state):
    reader = DataReader(source, 2, seed=3)
    reader.load_state_dict(state)
    (minibatch,) = reader
    assert minibatch.ids.tolist() == REMAINING_IDS
    return minibatch["features"].reshape(2, -1).tolist(), minibatch["labels"].tolist()


@pytest.mark.parametrize("change", RELEASED)
def test_a_released_state_loads_with_its_step_and_not_without(change, write, tmp_path):
    opened, place = (table, write) if change in TABLES else (folders, tmp_path)
    assert remaining(opened(place, change, upgraded=True), released_state(change)) == RELEASED[change][2:]
    with pytest.raises(ReaderError):
        remaining(opened(place, change, upgraded=False), released_state(change))


def test_the_mended_rows_can_be_taken_at_the_same_place(write):
    source = table(write, "index column", upgraded=False)
    streams = DataReader(source).state_dict()["streams"]
    features, _ = remaining(source, {**released_state("index column"), "streams": streams, "fingerprint": None})
    assert features == [[5 + row] for row in REMAINING_IDS]


def test_a_small_budget_of_samples_goes_on_when_it_is_stated():
    state = {
        "version": 2,
        "epoch": 0,
        "offset": 3,
        "epoch_size": 11,
        "minibatch_size": 2,
        "samples": 4,
        "streams": {"x": "int64[]"},
        "seed": 3,
        "shuffle": True,
        "window": None,
        "replacement": False,
        "forms": {"x": "sequences"},
        "lengths": "1e5077e4116a7098",
        "fingerprint": {"x": "a9d7551150bc6972"},
    }
    reader = DataReader(sources.arrays(x=[[1, 2, 3], [4], [5, 6, 7, 8], [9, 9, 9]]), 2, seed=3, count="samples")
    reader.load_state_dict(state)
    assert [minibatch["x"].tolist() for minibatch in reader] == [[5, 6, 7, 8], [4], [1, 2, 3]]
