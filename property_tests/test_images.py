"""Boxes and masks follow any geometry, and nothing but seed and position changes a picture."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from reader import (
    CenterCrop,
    DarknetCrop,
    DataReader,
    Flip,
    Jitter,
    PaddedCrop,
    RandomResizedCrop,
    Recolor,
    Resize,
    sources,
)

sizes = st.tuples(st.integers(24, 90), st.integers(24, 90))
moves = st.one_of(
    st.builds(Resize, sizes | st.integers(24, 90)),
    st.builds(CenterCrop, sizes),
    st.builds(PaddedCrop, st.integers(0, 12)),
    st.builds(RandomResizedCrop, sizes, st.just((0.3, 1))),
    st.builds(Jitter, sizes),
    st.builds(Flip, vertical=st.booleans()),
)
turns = st.builds(DarknetCrop, st.integers(30, 60), angle=st.sampled_from([0, 30]), aspect=st.sampled_from([1, 1.5]))
chains = st.builds(
    lambda *parts: [move for part in parts for move in part], st.lists(turns, max_size=1), st.lists(moves, max_size=3)
)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A white rectangle in each picture, well inside it, with its box and its mask."""
    root, random = tmp_path_factory.mktemp("rectangles"), np.random.default_rng(0)
    for name in ("images", "labels", "masks"):
        (root / name).mkdir()
    for index in range(7):
        height, width = random.integers(60, 140, 2)
        top, left, bottom, right = *random.integers(8, 22, 2), *(np.array([height, width]) - random.integers(8, 22, 2))
        pixels = np.zeros((height, width), np.uint8)
        pixels[top:bottom, left:right] = 255
        Image.fromarray(pixels).convert("RGB").save(root / f"images/{index}.png")
        Image.fromarray(pixels // 255 * 7).save(root / f"masks/{index}.png")
        box = (
            np.array([left + right, top + bottom, 2 * (right - left), 2 * (bottom - top)])
            / 2
            / [width, height, width, height]
        )
        (root / f"labels/{index}.txt").write_text(" ".join(map(str, [0, *box])))
    return root


def read(source, chain, **options):
    return DataReader(source, 4, transforms={"features": [*chain, Resize((48, 64))]}, **options)


@given(chain=chains, seed=st.integers(0, 999))
def test_a_rectangle_stays_under_its_box(folder, chain, seed):
    upright = not any(getattr(move, "angle", 0) for move in chain)
    for minibatch in read(sources.boxes(folder / "images"), chain, seed=seed, num_workers=0):
        for image, ((x, y, width, height, _),), count in zip(*minibatch.values()):
            rows, columns = np.nonzero(image[0] > 140)
            if not len(rows):
                assert not upright or min(width * 64, height * 48) < 3
                continue
            drawn = np.array([columns.min(), rows.min(), -columns.max() - 1, -rows.max() - 1])
            box = np.array([x - width / 2, y - height / 2, -x - width / 2, -y - height / 2]) * [64, 48, 64, 48]
            assert count == 1
            assert (drawn > box - 1.01).all()
            assert not upright or (drawn < box + 2.5).all()


@given(chain=chains, seed=st.integers(0, 999))
def test_a_rectangle_stays_under_its_mask(folder, chain, seed):
    for minibatch in read(sources.masks(folder / "images", folder / "masks"), chain, seed=seed, num_workers=0):
        image, mask = minibatch["features"][:, :1], minibatch["mask"]
        assert set(np.unique(mask)) <= {0, 7}
        assert (mask[image > 225] == 7).all()
        assert (mask[image < 30] == 0).all()


@settings(max_examples=40)
@given(
    chain=chains,
    threads=st.integers(0, 4),
    ranks=st.integers(1, 5),
    cut=st.integers(0, 2),
    cache=st.sampled_from([0, 60_000, 10**9]),
)
def test_threads_ranks_resuming_and_the_cache_change_nothing(folder, chain, threads, ranks, cut, cache):
    chain = [*chain, Recolor(0.1, 1.5, 1.5)]
    plain = read(sources.boxes(folder / "images"), chain, num_workers=0, epoch_size=14)
    for _ in range(cut):
        plain.GetMinibatch()
    source = sources.boxes(folder / "images", cache_bytes=cache)
    readers = [read(source, chain, num_workers=threads, epoch_size=14, shard=(rank, ranks)) for rank in range(ranks)]
    for reader in readers:
        reader.load_state_dict(plain.state_dict())
    for wanted, *shares in zip(iter(plain.GetMinibatch, None), *readers, strict=True):
        for name, rows in wanted.items():
            assert np.concatenate([share[name] for share in shares]).tobytes() == rows.tobytes()
