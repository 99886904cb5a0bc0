"""The fused kernels against NumPy, bit for bit."""

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from reader import DataReader, Normalize, sources

BFLOAT16 = np.dtype(ml_dtypes.bfloat16)


def served(values, **options):
    (minibatch,) = DataReader(sources.arrays(features=values), len(values), shuffle=False, **options)
    return minibatch["features"]


def assert_same_bits(found, wanted):
    assert found.dtype == wanted.dtype
    with np.errstate(invalid="ignore"):
        nan = np.isnan(wanted)
        assert np.array_equal(np.isnan(found), nan)
    assert found[~nan].tobytes() == wanted[~nan].tobytes()


@pytest.mark.parametrize("half", [np.dtype(np.float16), BFLOAT16], ids=str)
def test_every_16_bit_value_and_the_ties_between(half):
    every = np.arange(2**16, dtype=np.uint16).view(half).reshape(-1, 64)
    with np.errstate(all="ignore"):
        wide = every.astype(np.float32)
        assert_same_bits(served(every, dtype="float32"), wide)
        ties = (wide / 2 + np.roll(wide, 1) / 2).astype(np.float32)
        noise = np.random.default_rng(0).integers(0, 2**32, wide.shape, np.uint32).view(np.float32)
        values = np.concatenate([wide, ties, np.nextafter(ties, 0), np.nextafter(ties, np.inf), noise])
        assert_same_bits(served(values, dtype=half), values.astype(half))


def test_float64_is_rounded_to_16_bits_only_once():
    above_ties = np.array([[1 + 2**-11 + 2**-40, 1 + 2**-8 + 2**-40, 1e300, -1e-300, 65519.9999999]])
    assert served(above_ties, dtype="float16").tolist() == [[1 + 2**-10, 1 + 2**-8, np.inf, 0, 65504]]
    assert served(above_ties, dtype="bfloat16").astype(float).tolist() == [[1, 1 + 2**-7, np.inf, 0, 65536]]


@pytest.mark.parametrize(
    ("stored", "dtype", "working"),
    [
        ("uint8", "float32", "float32"),
        ("uint8", "float16", "float32"),
        ("uint8", "bfloat16", "float32"),
        ("int16", "float64", "float64"),
        ("bool", "float32", "float32"),
        ("int64", "float32", "float64"),
        ("float32", "float32", "float32"),
        ("float64", "float16", "float64"),
    ],
)
@given(data=st.data())
def test_normalize_is_the_formula(stored, dtype, working, data):
    values = data.draw(arrays.arrays(stored, st.tuples(st.integers(1, 4), st.integers(1, 70))))
    shape = data.draw(st.sampled_from([(), values.shape[1:]]))
    mean = data.draw(arrays.arrays(float, shape, elements=st.floats(-300, 300)))
    std = data.draw(arrays.arrays(float, shape, elements=st.floats(0.01, 300)))
    with np.errstate(all="ignore"):
        wanted = ((values.astype(working) - mean.astype(working)) / std.astype(working)).astype(dtype)
    assert_same_bits(served(values, dtype=dtype, transforms={"features": Normalize(mean, std)}), wanted)


@given(arrays.arrays(arrays.scalar_dtypes() | arrays.unicode_string_dtypes(), st.just((6, 4, 3))), st.data())
def test_any_type_and_memory_layout_is_copied_exactly(values, data):
    view = values[data.draw(st.tuples(st.slices(6), st.slices(4), st.slices(3)))]
    view = view.transpose(data.draw(st.permutations(range(3))))
    if len(view):
        wanted = np.ascontiguousarray(view, view.dtype.newbyteorder("="))
        assert served(view).tobytes() == wanted.tobytes()
