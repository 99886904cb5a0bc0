import functools
import gzip
import itertools
import struct

import numpy as np
import pytest

from reader import ArgumentError, DataError, DataReader, sources
from tests.support import counting, everything


def labels_served(source):
    minibatches = list(DataReader(source, 7))
    labels = np.empty(len(source), np.int64)
    for minibatch in minibatches:
        assert np.array_equal(minibatch["features"][:, 0], minibatch["labels"])
        labels[minibatch.ids] = minibatch["labels"]
    assert np.array_equal(labels, everything(source)["labels"])
    return labels.tolist()


def idx_bytes(array, code=0x08):
    sizes = struct.pack(f">{array.ndim}I", *array.shape)
    return bytes([0, 0, code, array.ndim]) + sizes + array.astype(array.dtype.newbyteorder(">")).tobytes()


def test_a_read_only_memory_map_is_not_copied(tmp_path):
    np.save(tmp_path / "x.npy", np.arange(40.0).repeat(2).reshape(40, 2))
    mapped = np.load(tmp_path / "x.npy", mmap_mode="r")
    source = sources.arrays(features=mapped, labels=mapped[:, 1])
    assert np.shares_memory(source.access.columns[0]["features"], mapped)
    assert labels_served(source) == list(range(40))


@pytest.mark.parametrize(
    ("streams", "message"),
    [
        ({}, "needs a stream"),
        ({"x": [1], "y": [1, 2]}, "lengths"),
        ({"x": 3}, "single"),
        ({"x": [[1], 2]}, "one array"),
        ({"x": [[[1]], [[1, 2], [3, 4]]]}, "one shape"),
        ({"x": [["a"], []]}, "real numbers"),
    ],
)
def test_arrays_refuses(streams, message):
    with pytest.raises(ArgumentError, match=message):
        sources.arrays(**streams)


@pytest.mark.parametrize("ids", [[-1], [5], [0.5], [[0]]])
def test_read_refuses_what_is_no_id(ids):
    with pytest.raises(ArgumentError, match="0 to 4"):
        counting(5).read(ids)


@pytest.mark.parametrize("samples", [10, 2003])
def test_split_is_disjoint_fixed_and_random(samples):
    parts = [labels_served(part) for part in sources.split(counting(samples), [0.7, 0.2, 0.1], seed=3)]
    assert [len(part) / samples for part in parts] == pytest.approx([0.7, 0.2, 0.1], abs=1e-3)
    joined = [label for part in parts for label in part]
    assert sorted(joined) == list(range(samples)) != joined
    assert labels_served(sources.split(counting(samples), list(map(len, parts)), seed=3)[1]) == parts[1]
    assert labels_served(sources.split(counting(samples), [0.7, 0.3], seed=4)[0]) != parts[0]


@pytest.mark.parametrize("fractions", [[0.5, 0.4], [0.99, 0.01], [1.5, -0.5], [], 0.5])
def test_split_refuses(fractions):
    with pytest.raises(ArgumentError, match="fractions"):
        sources.split(counting(10), fractions)


def test_fold():
    folds = [list(map(labels_served, sources.fold(counting(7), k, 3))) for k in range(3)]
    assert folds == [[[2, 3, 4, 5, 6], [0, 1]], [[0, 1, 4, 5, 6], [2, 3]], [[0, 1, 2, 3], [4, 5, 6]]]


def test_views_nest_over_any_source():
    pairs = sources.dataset([(np.float32([i, 0]), i) for i in range(50, 54)])
    inner = sources.concat(sources.fold(counting(6), 0, 2)[0], pairs)
    assert labels_served(sources.concat(counting(2), inner, counting(1))) == [0, 1, 3, 4, 5, 50, 51, 52, 53, 0]
    assert labels_served(sources.concat(*[counting(3)] * 300)) == [0, 1, 2] * 300


def test_concat_needs_equal_streams_and_classes(write):
    with pytest.raises(ArgumentError, match="equal streams"):
        sources.concat(counting(3), counting(3, 5))
    ab, ac, low, high = (sources.table(write(text), label=0) for text in ("a 1\nb 1", "a 1\nc 1", "0 1", "2 1"))
    with pytest.raises(ArgumentError, match="classes"):
        sources.concat(ab, ac)
    assert sources.concat(low, high).classes == ["0", "1", "2"]


def test_dataset_items_may_be_mappings_tuples_or_arrays():
    named = everything(sources.dataset([{"x": [1.5], "text": "a"}, {"x": [2], "text": "longer"}]))
    assert (named["x"].tolist(), named["text"].tolist()) == ([[1.5], [2]], ["a", "longer"])
    assert list(everything(sources.dataset([(1, 2, 3)], names=["a", "b", "c"]))) == ["a", "b", "c"]
    assert everything(sources.dataset([[1, 2], [3, 4]]))["features"].tolist() == [[1, 2], [3, 4]]


@pytest.mark.parametrize(
    ("second", "message"), [(([[1, 2]], 0), "shape"), (([1], 0.5), "do not fit"), (([1],), "1 part")]
)
def test_a_dataset_item_unlike_the_first_is_named(second, message):
    with pytest.raises(DataError, match=f"Item 1.*{message}"):
        list(DataReader(sources.dataset([([1], 0), second]), 2))


def test_a_users_source_is_checked():
    class Short:
        streams = (("features", (2,), "float32"),)

        def __len__(self):
            return 9

        def read(self, ids):
            return {"features": np.zeros((len(ids) - 1, 2), np.float32)}

    with pytest.raises(DataError, match=r"Short.read.*\(2, 2\), not \(3, 2\)"):
        list(DataReader(Short(), 3))


@pytest.mark.parametrize(("per", "axes"), [("stream", None), ("feature", 0), ("channel", (0, 2))])
def test_mean_std_survives_a_large_offset_and_missing_cells(per, axes):
    values = np.random.default_rng(0).normal(1e9, 2, (30_000, 3, 4))
    values[::7, 1, 2] = np.nan
    mean, std = sources.mean_std(sources.arrays(features=values), per=per)
    assert mean == pytest.approx(np.nanmean(values, axes), rel=1e-13)
    assert std == pytest.approx(np.nanstd(values - 1e9, axes), rel=1e-8)


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize(("dtype", "code"), [("u1", 8), ("i1", 9), ("i2", 11), ("i4", 12), ("f4", 13), ("f8", 14)])
def test_idx_of_every_type(write, pack, dtype, code):
    images = (np.arange(24).reshape(4, 2, 3) * 5 - 9).astype(dtype)
    labels = write(pack(idx_bytes(np.uint8([2, 0, 0, 1]))), "labels")
    source = sources.idx(write(pack(idx_bytes(images, code))), labels)
    rows = everything(source)
    assert (rows["features"].dtype, rows["labels"].dtype) == (dtype, np.int64)
    assert np.array_equal(rows["features"], images)
    assert DataReader(source).GetLabelMapping() == {0: "0", 1: "1", 2: "2"}


SOUND = idx_bytes(np.zeros((4, 3), np.uint8))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"1,2,3\n", "byte 0"),
        (SOUND[:6], "inside its header"),
        (SOUND[:-1], "byte 23: the file ends"),
        (gzip.compress(SOUND[:-1]), "byte 23: the file ends"),
        (SOUND + b"x", "goes on"),
        (gzip.compress(SOUND)[:-9], "cut short"),
        (gzip.compress(SOUND[:4] + b"\xff" * 8), "claims"),
    ],
    ids=range(7),
)
def test_idx_refuses(write, content, message):
    with pytest.raises(DataError, match=f"data.txt.*{message}"):
        sources.idx(write(content))


def test_idx_files_must_match(write):
    with pytest.raises(DataError, match=r"4 samples.*3 labels"):
        sources.idx(write(SOUND), write(idx_bytes(np.uint8([1, 2, 3])), "labels"))


def test_real_mnist(shared):
    source = sources.idx(shared / "mnist/t10k-images-idx3-ubyte.gz", shared / "mnist/t10k-labels-idx1-ubyte.gz")
    assert everything(source)["labels"][:5].tolist() == [7, 2, 1, 0, 4]
    assert sources.mean_std(source)[0] == pytest.approx(33.791, abs=5e-4)


def test_text_and_objects_survive():
    class Words(sources.Source):
        streams = (("word", (), str),)

        def __len__(self):
            return 2

        def read(self, ids):
            return {"word": ["abc"] * len(ids)}

    assert next(iter(DataReader(Words(), 2)))["word"].tolist() == ["abc", "abc"]
    assert everything(sources.dataset([(1, {"a"})]))["labels"].tolist() == [{"a"}]
    strings = sources.arrays(word=np.array(["a", "bb"], np.dtypes.StringDType()))
    assert next(iter(DataReader(strings, 2, shuffle=False)))["word"].tolist() == ["a", "bb"]


@pytest.mark.parametrize("parts", [2, 3, 300])
def test_concat_of_many_uneven_parts(parts):
    cuts = np.sort(np.random.default_rng(0).integers(0, 2000, parts - 1))
    source = sources.concat(*(sources.arrays(labels=part) for part in np.split(np.arange(2000), cuts)))
    assert all(minibatch["labels"].tolist() == minibatch.ids.tolist() for minibatch in DataReader(source, 64))


@pytest.mark.parametrize("library", ["numpy", pytest.param("torch", marks=pytest.mark.peers)])
@pytest.mark.parametrize("buffers", [1, 3, 100])
def test_a_data_set_that_refills_its_buffers(library, buffers):
    ring = itertools.cycle([pytest.importorskip(library).zeros(2) for _ in range(buffers)])

    class Refilling(list):
        def __getitem__(self, index):
            (row := next(ring))[:] = index
            return row, index

    for minibatch in DataReader(sources.dataset(Refilling(range(30))), 8):
        assert minibatch["features"][:, 1].tolist() == minibatch["labels"].tolist() == minibatch.ids.tolist()


@pytest.mark.peers
def test_the_data_sets_that_are_read_in_bulk_give_their_items():
    import datasets
    import torch

    rows = everything(counting(30))
    table = datasets.Dataset.from_dict(rows)
    batch_size_as_label = table.with_transform(
        lambda batch: {**batch, "labels": [len(batch["labels"])] * len(batch["labels"])}
    )
    tensors = torch.utils.data.TensorDataset(*map(torch.from_numpy, rows.values()))
    for obj in (tensors, table, table.with_format("numpy"), table.with_format("torch"), batch_size_as_label):
        found, wanted = (DataReader(sources.dataset(items), 8) for items in (obj, [obj[i] for i in range(30)]))
        assert found.state_dict() == wanted.state_dict()
        assert all(np.array_equal(a[name], b[name]) for a, b in zip(found, wanted, strict=True) for name in b)


@pytest.mark.parametrize("library", ["numpy", pytest.param("torch", marks=pytest.mark.peers)])
def test_a_data_set_whose_items_view_a_cached_chunk(library):
    chunk = pytest.importorskip(library).zeros((10, 1))

    class Chunked(list):
        def __getitem__(self, index):
            for row in range(10):
                chunk[row] = index - index % 10 + row
            return chunk[index % 10]

    for minibatch in DataReader(sources.dataset(Chunked(range(30))), 4, shuffle=False):
        assert minibatch["features"][:, 0].tolist() == minibatch.ids.tolist()


@pytest.mark.parametrize("items", [[b"\0\1\0\0", b"\0"], ["e\0", "longer\0"]])
def test_text_keeps_its_trailing_zero_bytes(items):
    class Own(list):
        streams = (("features", (), object),)

        def read(self, ids):
            return {"features": [self[i] for i in ids]}

    looked_up = {"source": sources.arrays(features=[0, 1]), "transforms": {"features": lambda row, _: items[row]}}
    for options in ({"source": sources.dataset(items)}, {"source": Own(items)}, looked_up):
        found = DataReader(**options, minibatch_size=2, shuffle=False).GetMinibatch()["features"].tolist()
        assert (found, type(found[0])) == (items, type(items[0]))


@pytest.mark.parametrize(
    ("items", "message"),
    [
        ([(1, 2), (3, 4, 5)], "Item 1 of the data set has 3 part"),
        ([0.5, 2**53 + 1], "Item 1.*do not fit"),
        ([np.zeros(2), np.ma.array([1.0, 2], mask=[0, 1])], "Item 1 of the data set has masked cells"),
    ],
)
def test_no_part_of_an_item_is_lost_unsaid(items, message):
    with pytest.raises(DataError, match=message):
        everything(sources.dataset(items))


def test_concat_refuses_a_list_of_sources_but_not_a_source_that_is_a_list():
    class Own(list):
        streams = (("labels", (), "int64"),)

        def read(self, ids):
            return {"labels": [self[i] for i in ids]}

    parts = [Own([1, 2]), Own([3])]
    assert everything(sources.concat(*parts))["labels"].tolist() == [1, 2, 3]
    with pytest.raises(ArgumentError, match=r"concat\(\*parts\)"):
        sources.concat(parts)


def test_concat_of_one_part_at_a_time():
    joined = functools.reduce(sources.concat, (sources.arrays(labels=[i]) for i in range(1100)))
    assert everything(joined)["labels"].tolist() == list(range(1100))
