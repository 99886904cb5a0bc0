"""A row keeps its fingerprint in every form of minibatch, and a leak is judged on its input."""

import collections
import dataclasses
import types

import numpy as np
import pytest

from fixtures.broken.parts import Passes, cut, order_of
from reader.testing import audit
from reader.testing.audit.hashing import hash_rows, hash_sequences

COUNT = 200
_RANDOM = np.random.default_rng(0)
TEXTS = [_RANDOM.integers(3, 500, _RANDOM.integers(5, 40)) for _ in range(COUNT)]
ROWS, CLASSES = _RANDOM.random((COUNT, 6), np.float32), np.arange(COUNT) % 4
Pair = collections.namedtuple("Pair", "picture answer")


@dataclasses.dataclass
class Batch:
    picture: np.ndarray
    label: np.ndarray
    number: int = 0


def padded(ids, side="right", fill=1):
    longest = max(len(TEXTS[i]) for i in ids)
    gaps = [(0, longest - len(TEXTS[i]))[:: 1 if side == "right" else -1] for i in ids]
    return np.stack([np.pad(TEXTS[i], gap, constant_values=fill) for i, gap in zip(ids, gaps)])


def masked(ids, side):
    tokens = padded(ids, side)
    return {"input_ids": tokens, "attention_mask": tokens != 1, "labels": padded(ids, side, -100)}


def lengths(ids):
    return np.array([len(TEXTS[i]) for i in ids])


def joined(ids):
    return np.concatenate([TEXTS[i] for i in ids])


def flattened(ids):
    positions = np.concatenate([np.arange(length) for length in lengths(ids)])
    return {"input_ids": joined(ids)[None], "position_ids": positions[None], "max_length_q": 40}


FORMS = {
    "padded on the right": lambda ids: masked(ids, "right"),
    "padded on the left": lambda ids: masked(ids, "left"),
    "padded with zeros": lambda ids: (padded(ids, fill=0), CLASSES[ids]),
    "flattened": flattened,
    "offsets": lambda ids: (CLASSES[ids], joined(ids), np.cumsum(lengths(ids)) - lengths(ids)),
    "lengths": lambda ids: {"tokens": joined(ids), "sizes": lengths(ids), "label": CLASSES[ids]},
    "a list of sequences": lambda ids: [TEXTS[i] for i in ids],
    "a list of samples": lambda ids: [{"text": TEXTS[i].tolist(), "label": int(CLASSES[i])} for i in ids],
    "a ragged key": lambda ids: {"boxes": joined(ids), "image": ROWS[ids], "label": CLASSES[ids]},
    "a dataclass": lambda ids: Batch(ROWS[ids], CLASSES[ids], int(ids[0])),
    "a named tuple": lambda ids: Pair(ROWS[ids], CLASSES[ids]),
    "an object": lambda ids: types.SimpleNamespace(picture=ROWS[ids], label=CLASSES[ids]),
    "columns": lambda ids: {"age": ROWS[ids, 0], "height": ROWS[ids, 1], "label": CLASSES[ids]},
}


def loader(form, rows=COUNT, size=16):
    return Passes(lambda epoch: map(form, cut(order_of(rows, True, epoch), size)))


@pytest.mark.parametrize("name", FORMS)
def test_rows_are_followed(name):
    form = FORMS[name]
    result = audit(loader(form, 150), validation=Passes(lambda _: map(form, cut(np.arange(140, 200), 20))), samples=150)
    assert (result.problems, result["validation"].count) == (["validation"], 10), result
    assert set(result.unknown) <= {"class_mix"}, result


@pytest.mark.parametrize(
    "held",
    [
        lambda ids: (ROWS[ids], CLASSES[ids].astype(np.int32)),
        lambda ids: (ROWS[ids].astype(np.float64), np.eye(4)[CLASSES[ids]]),
        lambda ids: (ROWS[ids], [f"class {label}" for label in CLASSES[ids]], ids + 1000),
        lambda ids: {"path": [f"held/out/{i:040}.png" for i in ids], "picture": ROWS[ids], "index": ids},
        lambda ids: ROWS[ids],
    ],
)
def test_a_leak_is_judged_on_inputs(held):
    train = loader(lambda ids: (ROWS[ids], CLASSES[ids], ids), 150)
    assert audit(train, validation=[held(np.arange(145, 200))])["validation"].count == 5
    assert audit(train, validation=[held(np.arange(150, 200))]).ok


def test_inputs_that_are_often_equal_are_no_proof_of_a_leak():
    coarse = (ROWS > 0.5).astype(np.float32)
    result = audit(loader(lambda ids: (coarse[ids], ids), 150), validation=[(coarse[150:], np.arange(150, 200))])
    assert (result.ok, result.problems, result["validation"].status) == (False, [], "unknown")


@pytest.mark.parametrize("dtype", ["uint8", "int64", "float16", "float32", "float64"])
def test_a_hash_is_the_same_stacked_packed_or_alone(dtype):
    rows = (ROWS * 200).astype(dtype)
    stacked = hash_rows(rows).tolist()
    assert hash_rows(list(rows)).tolist() == hash_sequences(rows.ravel(), np.full(COUNT, 6)).tolist() == stacked


@pytest.mark.parametrize(
    "rows",
    [(np.arange(1 << 16)[:, None] >> np.arange(16) & 1) * 2.0 - 1, 1.7e9 + np.arange(1000.0), 2**62 + np.arange(1000)],
    ids=["signs", "timestamps", "large integers"],
)
def test_rows_that_differ_little_have_different_hashes(rows):
    assert len(np.unique(hash_rows(rows))) == len(rows)
