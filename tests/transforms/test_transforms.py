import numpy as np
import pytest

from reader import ArgumentError, DataError, DataReader, Normalize, OneHot, Reshape, Standardize, sources


def served(streams, **options):
    (minibatch,) = DataReader(sources.arrays(**streams), 1000, shuffle=False, **options)
    return minibatch


STREAMS = {"features": np.ones((2, 3), np.uint8), "labels": np.arange(2), "weights": np.ones(2)}


@pytest.mark.parametrize(
    ("options", "wanted"),
    [
        ({}, ["uint8", "int64", "float64"]),
        ({"dtype": "bfloat16"}, ["bfloat16", "int64", "bfloat16"]),
        ({"dtype": np.float16, "transforms": {"labels": OneHot(2)}}, ["float16"] * 3),
        ({"dtype": {"labels": "float32"}}, ["uint8", "float32", "float64"]),
        ({"transforms": {"weights": Normalize(), "labels": OneHot(2)}}, ["uint8", "float32", "float32"]),
    ],
)
def test_which_streams_take_the_dtype(options, wanted):
    assert [rows.dtype.name for rows in served(STREAMS, **options).values()] == wanted


@pytest.mark.parametrize(
    ("shape", "mean", "aligned"),
    [((3, 2, 2), [1, 2, 3], (3, 1, 1)), ((2, 2, 3), [1, 2, 3], (3,)), ((2, 3), range(6), (2, 3)), ((), [4], ())],
)
def test_normalize_by_channel_or_feature(shape, mean, aligned):
    images = np.random.default_rng(0).integers(0, 256, (5, *shape), np.uint8)
    found = served({"features": images}, transforms={"features": Normalize(mean, 2)})["features"]
    assert np.array_equal(found, (images - np.reshape(mean, aligned)) / 2)


@pytest.mark.parametrize(
    ("mean", "std", "message"),
    [(0, [1, 0], "index 1"), (np.nan, 1, "finite"), ([1, 2, 3], 1, "does not fit"), ([1, 2], 1, "both axes")],
)
def test_normalize_refuses(mean, std, message):
    with pytest.raises(ArgumentError, match=message):
        served({"features": np.zeros((1, 2, 2))}, transforms={"features": Normalize(mean, std)})


def test_fit_gives_zeros_for_a_constant_feature():
    values = np.c_[np.full(999, 0.1), np.arange(999)]
    normalize = Normalize.fit(sources.arrays(features=values), per="feature")
    found = served({"features": values}, transforms={"features": normalize}, dtype="float64")["features"]
    assert not found[:, 0].any()
    assert (found[:, 1].mean(), found[:, 1].std()) == pytest.approx((0, 1))


def test_smoothing_and_a_chain():
    smooth = served({"labels": [2, 0]}, transforms={"labels": OneHot(4, smoothing=0.2)})["labels"]
    assert np.array_equal(smooth, np.float32([[0.05, 0.05, 0.85, 0.05], [0.85, 0.05, 0.05, 0.05]]))
    signs = served({"labels": [[1, 0]]}, transforms={"labels": [OneHot(2), Normalize(0.5, 0.5)]})["labels"]
    assert signs.tolist() == [[[-1, 1], [1, -1]]]


@pytest.mark.parametrize("label", [-1, 3, 2**40, 0.5, np.nan])
def test_one_hot_refuses_what_is_no_class(label):
    with pytest.raises(DataError, match="Sample 1"):
        served({"labels": np.array([0, label])}, transforms={"labels": OneHot(3)})


def draws(**options):
    """Each served sample's draws in two streams, over two sweeps."""
    source = sources.arrays(a=np.zeros(6), b=np.zeros(6))
    transforms = dict.fromkeys("ab", lambda row, generator: generator.random())
    reader = DataReader(source, **{"minibatch_size": 4, "epoch_size": 12, "transforms": transforms, **options})
    return [pair for minibatch in reader for pair in zip(minibatch["a"], minibatch["b"])]


def test_draws_depend_on_seed_and_position_alone():
    plain = draws()
    assert len(set(plain)) == 12
    assert all(a == b for a, b in plain)
    assert plain[5][0] == np.random.Generator(np.random.Philox(key=[0, 5])).random()
    assert draws(num_workers=3, minibatch_size=1, shuffle=False) == plain
    assert draws(minibatch_size=2, shard=(1, 2)) == plain[1::2]
    assert not set(draws(seed=1)) & set(plain)


def test_functions_mix_with_other_transforms_and_may_write_to_their_row():
    def flip(row, generator):
        row *= 2
        return row[::-1]

    def draw(row, generator):
        return np.append(row, generator.random())

    values = np.uint8([[1, 2], [3, 4]])
    chain = [flip, Normalize(0, 2), draw, draw]
    found = served({"features": values}, transforms={"features": chain}, dtype="float16")["features"]
    assert (found.dtype, found[:, :2].tolist(), values[0, 0]) == (np.float16, [[2, 1], [4, 3]], 1)
    assert (found[:, 2] != found[:, 3]).all()


@pytest.mark.parametrize(
    ("function", "message"),
    [(lambda row: row, "row and a generator"), (lambda row, _: None, "None"), (lambda row, _: [0] * row, "sample 1")],
)
def test_a_wrong_function_is_named(function, message):
    with pytest.raises((ArgumentError, DataError), match=message):
        served({"features": [1, 2]}, transforms={"features": function})


@pytest.mark.parametrize("shape", [(3, 5, 7), (5, 7, 3), (2, 5, 6), (6, 5, 4), (1, 5, 7), (5, 7)])
@pytest.mark.parametrize("normalized", [False, True])
def test_layouts(shape, normalized):
    images = np.random.default_rng(0).integers(0, 256, (4, *shape), np.uint8)
    mean = np.arange(images[0].size).reshape(shape)
    wanted = ((images - mean) / 2 if normalized else images).reshape(4, *[1] * (len(shape) == 2), *shape)
    first = wanted.transpose(0, 3, 1, 2) if shape[-1] <= 4 else wanted
    transforms = {"features": Normalize(mean, 2)} if normalized else None
    for layout, axes in {"NCHW": (0, 1, 2, 3), "NHWC": (0, 2, 3, 1)}.items():
        found = served({"features": images}, transforms=transforms, layout=layout)["features"]
        assert found.flags.c_contiguous
        assert np.array_equal(found, first.transpose(axes))


def test_a_layout_needs_images():
    with pytest.raises(ArgumentError, match="needs images"):
        served(STREAMS, layout="NHWC")


@pytest.mark.parametrize("dtype", ["float16", "float64"])
def test_standardize(dtype):
    rows = np.random.default_rng(0).normal(1e6, 3, (4, 5, 21))
    rows[1] = 0.1
    found = served({"features": rows}, transforms={"features": Standardize()}, dtype=dtype)["features"]
    assert not found[1].any()
    wanted = (rows[0] - rows[0].mean()) / rows[0].std()
    assert found[0] == pytest.approx(wanted, abs=2e-3 if dtype == "float16" else 1e-9)


def test_reshape_anywhere_in_a_chain():
    rows = np.arange(24, dtype=np.uint8).reshape(2, 12)
    chains = {
        "features": [Reshape(3, -1, 2), Normalize([0, 4, 8], 1), Reshape((6, 2))],
        "labels": [OneHot(4), Reshape(2, 2)],
    }
    found = served({"features": rows, "labels": [3, 0]}, transforms=chains)
    assert found["features"][0].tolist() == [[0, 1], [2, 3]] * 3
    assert found["labels"].tolist() == [[[0, 0], [0, 1]], [[1, 0], [0, 0]]]
    assert served({"features": rows}, transforms={"features": Reshape(4, 3)})["features"].shape == (2, 4, 3)
    with pytest.raises(ArgumentError, match=r"Reshape\(5, -1\) does not fit the 12"):
        served({"features": rows}, transforms={"features": Reshape(5, -1)})
