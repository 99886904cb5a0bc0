import colorsys
import json
from collections import Counter

import numpy as np
import pytest
from PIL import Image

from reader import (
    ArgumentError,
    CenterCrop,
    DarknetCrop,
    DataError,
    DataReader,
    Flip,
    Jitter,
    PaddedCrop,
    RandomCrop,
    RandomResizedCrop,
    Recolor,
    Resize,
    sources,
)
from reader.testing import check

IMAGES = np.random.default_rng(0).integers(1, 256, (900, 3, 6, 8), np.uint8)


def served(images, *chain):
    (minibatch,) = DataReader(
        sources.arrays(features=images), len(images), shuffle=False, transforms={"features": chain}
    )
    return minibatch["features"]


def test_padded_crop_and_flip_take_every_place_evenly():
    found, padded = served(IMAGES, PaddedCrop(1), Flip()), np.pad(IMAGES, [(0, 0), (0, 0), (1, 1), (1, 1)])
    places = Counter(
        (y, x, step)
        for y, x, step in [(y, x, step) for y in range(3) for x in range(3) for step in (1, -1)]
        for crop, image in zip(padded[:, :, y : y + 6, x : x + 8][..., ::step], found)
        if np.array_equal(crop, image)
    )
    assert (places.total(), len(places)) == (900, 18)
    assert min(places.values()) > 25


@pytest.mark.parametrize("chain", [[PaddedCrop(3), Flip()], [Flip(), PaddedCrop(9)]])
def test_the_gather_and_the_resampler_agree(chain):
    last = served(IMAGES.transpose(0, 2, 3, 1), *chain)
    assert np.array_equal(last.transpose(0, 3, 1, 2), served(IMAGES, *chain))


def test_centre_crop_cuts_and_pads():
    assert np.array_equal(served(IMAGES, CenterCrop((2, 4)), CenterCrop(4))[:, :, 1:3], IMAGES[:, :, 2:4, 2:6])
    assert not served(IMAGES, CenterCrop((2, 4)), CenterCrop(4))[:, :, [0, 3]].any()


@pytest.mark.parametrize("size", [150, 100, 61, 33, 9])
def test_shrinking_does_not_alias(size):
    stripes = np.tile(np.uint8([0, 255]), (1, 300, 150))
    assert served(stripes, Resize(size))[0, 1:-1, 1:-1].std() < 6


@pytest.mark.parametrize("size", [(40, 70), (11, 13), (300, 400)])
def test_resizing_is_close_to_pillows(size):
    smooth = Image.fromarray(IMAGES[0].transpose(1, 2, 0)).resize((200, 150), Image.BICUBIC)
    found = served(np.asarray(smooth)[None], Resize(size))[0]
    assert np.abs(found - np.asarray(smooth.resize(size[::-1], Image.BILINEAR), float))[1:-1, 1:-1].mean() < 1.5


def test_random_resized_crops_have_the_stated_areas():
    ramps = np.broadcast_to(np.float32(np.mgrid[:100, :100]), (500, 2, 100, 100))
    found = served(ramps, RandomResizedCrop(100, scale=(0.2, 0.5)))
    height, width = ((found[:, i, 75, 75] - found[:, i, 25, 25]) * 2 for i in range(2))
    assert ((height * width).min(), (height * width).max()) == pytest.approx((2000, 5000), rel=0.04)
    assert ((width / height).min(), (width / height).max()) == pytest.approx((3 / 4, 4 / 3), rel=0.04)


def test_recolor_is_darknets():
    pixels = np.broadcast_to(np.float32([[0.4, 0.1], [0.3, 0.2], [0.2, 0.15]])[:, None], (2000, 3, 1, 2))
    found = served(pixels, Recolor(0.1, 1.5, 2))
    hsv = np.array([[colorsys.rgb_to_hsv(*pixel) for pixel in image[:, 0].T] for image in [pixels[0], *found]])
    turn, factors = (hsv[1:, :, 0] - hsv[0, :, 0] + 0.5) % 1 - 0.5, hsv[1:, :, 1:] / hsv[0, :, 1:]
    assert turn[:, 0] == pytest.approx(turn[:, 1], abs=1e-4)
    assert (turn.min(), turn.max()) == pytest.approx((-0.1, 0.1), abs=2e-3)
    assert [*factors.min((0, 1)), *factors.max((0, 1))] == pytest.approx([1 / 1.5, 0.5, 1.5, 2], abs=0.01)
    assert np.array_equal(served(IMAGES, Recolor()), IMAGES)


@pytest.mark.parametrize(
    ("images", "chain", "message"),
    [(IMAGES[:, 0, 0], [Flip()], "needs images"), (IMAGES.astype(int), [Resize(3)], "uint8, float32")],
)
def test_misuse_is_named(images, chain, message):
    with pytest.raises(ArgumentError, match=message):
        served(images, *chain)


def test_the_framework_finds_the_draws_fresh():
    def make(features, labels, minibatch_size, shuffle, seed, rank, world_size, num_workers):
        grey = np.full((len(labels), 1, 1), 0.25, np.float32)
        options = {"shuffle": shuffle, "seed": seed, "shard": (rank, world_size), "num_workers": num_workers}
        source = sources.arrays(features=features, labels=labels, noise=grey)
        return DataReader(source, minibatch_size, transforms={"noise": Recolor(exposure=2)}, **options)

    report = check(make, only=["augmentation", "seeding", "resume"])
    assert len(report.passed) == 3, report


def test_arrays_of_many_channels_masks_and_bright_floats():
    planes = np.broadcast_to(np.arange(6, dtype=np.uint8)[:, None, None], (2, 6, 50, 50))
    assert served(planes, Resize(7))[0, :, 3, 3].tolist() == list(range(6))
    (minibatch,) = DataReader(sources.arrays(mask=IMAGES[:9, 0] // 128 * 10), 9, transforms={"mask": Resize(20)})
    assert np.unique(minibatch["mask"]).tolist() == [0, 10]
    with pytest.raises(DataError, match="from 0 to 1"):
        served(IMAGES.astype(np.float32), Recolor())


def pinned_draws(fixtures):
    """Where boxes end up shows a chain's geometry, and a flat picture its colours, whatever the resampling."""
    source, found = sources.boxes(fixtures / "shapes/images", classes=2), {}
    for crop in (Jitter(32), RandomResizedCrop(32), DarknetCrop(32, 32, 48, 10, 0.75), RandomCrop(90)):
        minibatch = DataReader(source, 2, seed=7, transforms={"features": [crop, Flip()]}).GetMinibatch()
        found[type(crop).__name__] = minibatch["boxes"].astype(float).round(5).ravel().tolist()
    flat = np.tile(np.float32([0.2, 0.5, 0.4])[:, None, None], (3, 1, 5, 5))
    found["Recolor"] = served(flat, Recolor(0.1, 1.5, 1.5))[:, :, 0, 0].astype(float).round(5).ravel().tolist()
    found["PaddedCrop"] = served(IMAGES[:4], PaddedCrop(2), Flip())[:, 0, 2].ravel().tolist()
    found["PerSample"] = served(np.zeros(3), *[lambda row, generator: row + generator.random()] * 2).tolist()
    return found


def test_the_draws_are_those_of_version_1(fixtures):
    wanted = json.loads((fixtures / "stored/draws_v1.json").read_text())
    assert pinned_draws(fixtures) == {name: pytest.approx(values, abs=1e-4) for name, values in wanted.items()}


@pytest.mark.parametrize("size", [4, 100])
def test_a_border_line_weighs_no_more_than_in_pillow(size):
    picture = np.pad(np.zeros((510, 510), np.uint8), 1, constant_values=255)
    wanted = np.asarray(Image.fromarray(picture).resize((size, size), Image.BILINEAR), int)
    assert np.abs(served(picture[None], Resize(size))[0] - wanted).max() <= 5


def test_a_turn_keeps_each_pixels_distance_from_the_centre():
    offsets = np.float32(np.indices((33, 33)) - 16)
    turned = served(np.tile(offsets, (5, 1, 1, 1)), DarknetCrop(33, 33, 33, angle=40))[..., 8:-8, 8:-8]
    assert np.abs(turned - offsets[:, 8:-8, 8:-8]).max() > 1
    assert np.allclose(np.hypot(turned[:, 0], turned[:, 1]), np.hypot(*offsets[:, 8:-8, 8:-8]), atol=0.01)
