"""The table scanner against Python's `float`, however the work is divided."""

import csv
import decimal
import math
from unittest import mock

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from reader import sources
from reader.sources.formats.tables import body, layout
from reader.sources.text import chunks
from tests.support import everything

doubles = st.floats(allow_nan=False, allow_infinity=False)
singles = st.floats(width=32, allow_nan=False, allow_infinity=False).filter(lambda value: abs(value) < 1e38)


def halfway(value, next_up, digits):
    """Where rounding is hardest: at a tie, or the nearest text to it."""
    with decimal.localcontext(prec=1200):
        return format((decimal.Decimal(float(value)) + decimal.Decimal(float(next_up))) / 2, f".{digits}e")


spellings = st.one_of(
    doubles.map(repr),
    st.builds(format, doubles | st.floats(-1e4, 1e4), st.from_regex(r"\+?\.[12]?[0-9][efgE]", fullmatch=True)),
    st.from_regex(r"[+-]?([0-9]{1,25}(\.[0-9]{0,30})?|\.[0-9]{1,30})([eE][+-]?[0-9]{1,3})?", fullmatch=True),
    st.integers(0, 99_999).map(str),
    st.builds(lambda x, digits: halfway(x, math.nextafter(x, 0), digits), doubles, st.sampled_from([16, 18, 25, 800])),
    st.builds(
        lambda x, digits: halfway(x, np.nextafter(np.float32(x), np.float32(0)), digits), singles, st.integers(8, 22)
    ),
    st.sampled_from(
        ["inf", "-Infinity", "9007199254740993", "1e23", "4.9e-324", "2.2250738585072011e-308", "1e999999999"]
    ),
)


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    return tmp_path_factory.mktemp("scanner") / "table.txt"


def assert_parsed(file, cells, width, dtype):
    with np.errstate(over="ignore"):
        cells = [cell for cell in cells if math.isinf(float(cell)) == np.isinf(np.dtype(dtype).type(float(cell)))]
    cells += ["0"] * (-len(cells) % width)
    rows = np.reshape(np.array(cells, object), (-1, width))
    # The long first line lets the later ones into the vector lanes.
    file.write_text("\n".join(map(",".join, [["0" * 30] * width, *rows])))
    found = everything(sources.table(file, label=None, dtype=dtype, delimiter=",", decimal=".", header=False))[
        "features"
    ][1:]
    wanted = np.array(list(map(float, cells))).astype(dtype).reshape(-1, width)
    wrong = found.view(f"u{found.itemsize}") != wanted.view(f"u{found.itemsize}")
    assert not rows[wrong].tolist()


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@given(cells=st.lists(spellings, min_size=1, max_size=30), width=st.sampled_from([1, 3, 11]))
@example(cells=["400000000000001.00", "12345678901234567.0", "123456789012345678901234"], width=1)
def test_the_scanner_equals_float_bit_for_bit(file, dtype, cells, width):
    assert_parsed(file, cells, width, dtype)


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_many_ordinary_numbers_and_float32_ties(file, dtype):
    random = np.random.default_rng(0)
    values = random.normal(size=40_000) * 10.0 ** random.integers(-12, 17, 40_000)
    near = values.astype(np.float32)
    ties = (near.astype(float) + np.nextafter(near, np.float32(0))) / 2
    forms = ["", ".18e", ".6f", ".2f", ".15g", ".20f", ".3e"]
    cells = [format(value, form) for form in forms for value in [*values.tolist(), *ties.tolist()]]
    assert_parsed(file, cells, 20, dtype)


rows = st.lists(
    st.tuples(st.sampled_from(["a", "b c", "d,\ne", 'f"g']), *[st.none() | st.integers(0, 300) | st.floats(-9, 9)] * 4),
    min_size=1,
    max_size=60,
)


@given(
    rows=rows,
    end=st.sampled_from(["\n", "\r\n", "\r", "\n\n", '\n# a comment with a " in it\n']),
    chunk_bytes=st.integers(1, 300),
    threads=st.integers(1, 4),
    missing=st.sampled_from([-1, "drop"]),
)
def test_no_chunk_size_or_thread_count_changes_the_result(file, rows, end, chunk_bytes, threads, missing):
    rows = [("a", 1, 2, 3, 4), *rows]
    lines = [
        '"' + label.replace('"', '""') + '",' + ",".join("" if x is None else repr(x) for x in cells)
        for label, *cells in rows
    ]
    file.write_bytes(end.join(lines).encode())
    with (
        mock.patch.object(chunks, "CHUNK_BYTES", chunk_bytes),
        mock.patch.object(body, "cores", lambda: threads),
        # Or the sample of first lines would be the first chunk.
        mock.patch.multiple(layout, _SAMPLE_BYTES=16, _FEWEST_LINES=1),
    ):
        source = sources.table(file, label=0, dtype="float64", missing=missing, header=False, delimiter=",")
    kept = [row for row in rows if missing != "drop" or None not in row]
    assert everything(source)["features"].tolist() == [[-1 if x is None else x for x in row[1:]] for row in kept]
    assert [source.classes[label] for label in everything(source)["labels"]] == [row[0] for row in kept]


@given(
    rows=st.lists(st.tuples(st.text('ab,"', min_size=1, max_size=4), *[st.integers(0, 999)] * 4), min_size=1),
    quoting=st.sampled_from([csv.QUOTE_ALL, csv.QUOTE_MINIMAL, csv.QUOTE_NONNUMERIC]),
    delimiter=st.sampled_from(",\t "),
)
def test_quotes_are_read_as_the_csv_module_writes_them(file, rows, quoting, delimiter):
    with open(file, "w", newline="") as out:
        csv.writer(out, quoting=quoting, delimiter=delimiter).writerows(rows)
    source = sources.table(file, label=0, header=False, delimiter=delimiter)
    found = everything(source)
    assert [(source.classes[y], *x) for x, y in zip(found["features"].tolist(), found["labels"])] == rows
