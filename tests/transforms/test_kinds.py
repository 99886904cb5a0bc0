"""Transforms do what a stream's shape or declared kind says, or refuse."""

import numpy as np
import pytest
import scipy.sparse

from reader import (
    ArgumentError,
    DataError,
    DataReader,
    Flip,
    Normalize,
    OneHot,
    Pad,
    PaddedCrop,
    RandomResizedCrop,
    Recolor,
    Reshape,
    Resize,
    Standardize,
    sources,
)

RANDOM = np.random.default_rng(0)
PICTURES = RANDOM.integers(0, 256, (6, 3, 10, 12), np.uint8)


def whole(source, **options):
    return DataReader(source, 1000, shuffle=False, **options).GetMinibatch()


def scaled_by_channel(shape, axis):
    scales = np.moveaxis(10.0 ** (np.arange(shape[axis]) % 4).reshape(-1, *[1] * (len(shape) - 1)), 0, axis)
    return sources.arrays(features=RANDOM.normal(size=(50, *shape)) * scales + scales)


@pytest.mark.parametrize(
    ("shape", "axis", "declared"),
    [
        ((3, 8, 9), 0, None),
        ((8, 9, 3), -1, None),
        ((13, 16, 16), 0, None),
        ((32, 7, 7), 0, None),
        ((16, 16, 13), -1, "HWC"),
        ((16, 16, 13), 0, "CHW"),
        ((5, 5, 5), -1, "HWC"),
        ((4, 4, 3), -1, "HWC"),
    ],
)
def test_fit_layout_and_image_transforms_agree_on_the_channels(shape, axis, declared):
    data = scaled_by_channel(shape, axis)
    if declared:
        data = sources.declare(data, features=declared)
    chain = [Flip(), Normalize.fit(data, per="channel")]
    rows = whole(sources.concat(data, data), transforms={"features": chain}, layout="NCHW")["features"]
    assert rows.shape[1] == shape[axis]
    assert rows.std((0, 2, 3)) == pytest.approx(1, abs=1e-4)
    assert rows.mean((0, 2, 3)) == pytest.approx(0, abs=1e-4)


@pytest.mark.parametrize("shape", [(64, 64, 13), (64, 48, 13), (9, 9, 200), (4, 4, 3), (16, 16, 16), (32, 4, 4)])
def test_a_shape_that_could_be_either_is_refused(shape):
    data = sources.arrays(features=np.zeros((2, *shape), "float32"))
    for use in (
        lambda: Normalize.fit(data, per="channel"),
        lambda: DataReader(data, layout="NCHW"),
        lambda: DataReader(data, transforms={"features": Flip()}),
    ):
        with pytest.raises(ArgumentError, match=r"sources\.declare"):
            use()
    assert (
        whole(data, transforms={"features": Reshape(shape, axes="HWC")}, layout="NCHW")["features"].shape[1] == shape[2]
    )


def test_channels_of_two_axes():
    grey, signals = scaled_by_channel((6, 6), 0), scaled_by_channel((3, 40), 0)
    assert sources.mean_std(grey, per="channel")[0].tolist() == pytest.approx([sources.mean_std(grey)[0]])
    by_channel = {"features": Normalize.fit(signals, per="channel")}
    assert whole(signals, transforms=by_channel)["features"].std((0, 2)) == pytest.approx(1)
    with pytest.raises(ArgumentError, match="grey image"):
        DataReader(signals, transforms=by_channel, layout="NCHW")
    frames = sources.declare(scaled_by_channel((6, 6), -1), features="TC")
    rows = whole(frames, transforms={"features": Normalize.fit(frames, per="channel")})["features"]
    assert rows.std((0, 1)) == pytest.approx(1)


@pytest.mark.parametrize("per", ["stream", "feature", "channel"])
@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array, sources.sequences])
@pytest.mark.parametrize(("row", "value"), [(0, np.inf), (5, -np.inf), (70_000, np.inf), (9, 1e200)])
def test_a_fit_refuses_what_has_no_mean(per, form, row, value):
    rows = np.ones((70_001, 4))
    rows[row, 1], rows[3, 0] = value, np.nan
    with pytest.raises(DataError, match=f"Sample {row} has a value of size"):
        Normalize.fit(sources.arrays(features=form(rows)), per=per)


@pytest.mark.parametrize("shape", [(), (1,)])
def test_a_waveform_is_standardized_as_a_whole(shape):
    waves = [np.array(wave, "float32").reshape(-1, *shape) for wave in ([1, 2, 6], [], [0.3] * 3, [5, 7])]
    rows = whole(sources.arrays(x=waves), transforms={"x": [Standardize(), Pad()]})["x"].reshape(4, 3)
    assert rows == pytest.approx(np.array([np.array([-2, -1, 3]) / (14 / 3) ** 0.5, [0] * 3, [0] * 3, [-1, 1, 0]]))
    with pytest.raises(ArgumentError, match=r"Normalize\.fit"):
        DataReader(sources.arrays(x=np.zeros((4, *shape))), transforms={"x": Standardize()})


def test_a_column_of_labels_is_one_label_a_row():
    data = sources.arrays(labels=np.array([[2], [0]], "uint8"))
    assert whole(data, transforms={"labels": OneHot(3)})["labels"].tolist() == [[0, 0, 1], [1, 0, 0]]
    assert whole(data, transforms={"labels": [OneHot(3), Reshape(1, 3)]})["labels"].shape == (2, 1, 3)


@pytest.mark.parametrize("dtype", ["uint8", "int16", "int64", "float32"])
@pytest.mark.parametrize("chain", [[RandomResizedCrop(7), Flip(), Recolor(0.2, 2, 2)], [PaddedCrop(2), Flip()]])
def test_a_declared_mask_follows_and_is_never_blended(dtype, chain):
    classes = (PICTURES[:, 0] > 127).astype("uint8") * 100
    data = sources.declare(sources.arrays(parts=classes.astype(dtype), features=PICTURES), parts="mask")
    named = whole(sources.arrays(features=PICTURES, mask=classes), transforms={"features": chain, "mask": chain})
    for chains in ({"features": chain}, {"features": chain, "parts": chain}):
        minibatch = whole(sources.fold(sources.concat(data, data), 1, 2)[0], transforms=chains)
        assert (list(minibatch), minibatch["parts"].dtype) == (["parts", "features"], dtype)
        assert np.array_equal(minibatch["parts"], named["mask"])
    assert set(np.unique(named["mask"])) == {0, 100}


def test_declared_boxes_follow():
    boxes = np.tile(np.float32([[0.25, 0.5, 0.1, 0.2, 3], [0, 0, 0, 0, 0]]), (6, 1, 1))
    data = sources.arrays(n=np.full(6, 2), found=boxes, features=PICTURES)
    minibatch = whole(sources.declare(data, found="boxes", n="box count"), transforms={"features": Flip(1)})
    assert minibatch["found"][0, 0] == pytest.approx([0.75, 0.5, 0.1, 0.2, 3])
    assert minibatch["n"].tolist() == [1] * 6


def test_a_plain_stream_keeps_its_layout():
    data = sources.declare(sources.arrays(features=PICTURES, grid=PICTURES), grid="plain")
    assert [rows.shape[1:] for rows in whole(data, layout="NHWC").values()] == [(10, 12, 3), (3, 10, 12)]


def test_wrong_declarations_are_named():
    data = sources.arrays(features=PICTURES, small=PICTURES[:, 0, :5])
    for kinds, message in [
        ({"features": "HW"}, "does not fit"),
        ({"features": "image"}, "unknown"),
        ({"x": "mask"}, "'x'"),
    ]:
        with pytest.raises(ArgumentError, match=message):
            sources.declare(data, **kinds)
    with pytest.raises(ArgumentError, match="another height or width"):
        DataReader(sources.declare(data, small="mask"), transforms={"features": Flip()})
    with pytest.raises(ArgumentError, match="different kinds"):
        sources.concat(sources.declare(data, features="CHW"), sources.declare(data, features="HWC"))


def test_image_transforms_stand_anywhere_in_a_chain():
    flat, wanted = (
        sources.arrays(features=PICTURES.reshape(6, -1)),
        whole(sources.arrays(features=PICTURES), transforms={"features": Flip()}),
    )
    for chain in ([Reshape(3, 10, 12), Flip()], [Normalize(), Reshape(3, 10, 12), Flip(), Resize((10, 12))]):
        assert np.array_equal(whole(flat, transforms={"features": chain})["features"], wanted["features"])


@pytest.mark.parametrize("chain", [Flip(), [Flip(), Resize(6)]])
def test_an_image_is_augmented_beside_a_caption(chain):
    captions = [list(range(1 + index)) for index in range(6)]
    minibatch = whole(sources.arrays(features=PICTURES, words=captions), transforms={"features": chain, "words": Pad()})
    alone = whole(sources.arrays(features=PICTURES), transforms={"features": chain})
    assert np.array_equal(minibatch["features"], alone["features"])
    assert minibatch["words_lengths"].tolist() == [1, 2, 3, 4, 5, 6]


def test_all_frames_of_a_clip_get_one_draw():
    clips = sources.arrays(x=[np.repeat(PICTURES[:1], 2 + index % 2, 0) for index in range(20)])
    frames = whole(clips, transforms={"x": [Flip(), Pad()]})["x"]
    assert np.array_equal(frames[:, 0], frames[:, 1])
    assert len(np.unique(frames[:, 0], axis=0)) == 2


def test_a_function_gets_a_whole_sequence_and_new_draws_each_epoch():
    data = sources.arrays(x=[[1, 2, 3], [4], [5, 6]])
    chain = [lambda row, generator: row[:2][::-1] + generator.random(), Pad(-1)]
    reader = DataReader(data, 3, count="rows", shuffle=False, transforms={"x": chain}, dtype="float32")
    first, second = (next(iter(reader)) for _ in range(2))
    assert (np.floor(first["x"]).tolist(), first["x_lengths"].tolist()) == ([[2, 1], [4, -1], [6, 5]], [2, 1, 2])
    assert (first["x"][:, 0] != second["x"][:, 0]).all()
    one_rank = DataReader(data, 1, count="rows", shard=(0, 2), transforms={"x": chain})
    assert [minibatch["x"].shape for minibatch in one_rank] == [(0, 0)] * 3


@pytest.mark.peers
def test_jax_never_wraps_an_id():
    assert whole(sources.arrays(x=[2**31 - 1]), output="jax")["x"].tolist() == [2**31 - 1]
    with pytest.raises(DataError, match="jax_enable_x64"):
        whole(sources.arrays(x=[1, 2**31]), output="jax")
