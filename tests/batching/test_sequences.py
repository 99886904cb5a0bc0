import json
import tracemalloc

import numpy as np
import pytest
import scipy.sparse

from reader import (
    ArgumentError,
    DataError,
    DataReader,
    Dense,
    Flip,
    Matrix,
    Normalize,
    OneHot,
    Pad,
    StateError,
    sources,
)
from tests.support import drain, everything, ids_of

ROWS = np.arange(24.0).reshape(6, 4) % 3
WORDS = [[1, 2, 3], [4], [5, 6, 7, 8], [9, 10], [1] * 7, [2], [3, 4]]


def both():
    return sources.arrays(x=WORDS[:6], s=scipy.sparse.csr_array(ROWS))


def test_cntks_example():
    assert [minibatch["x"].size for minibatch in DataReader(sources.arrays(x=WORDS), 5, shuffle=False)] == [
        4,
        4,
        2,
        7,
        3,
    ]


def test_sparse_minibatches_are_scipys_own_and_the_users_to_change():
    reader = DataReader(sources.arrays(s=scipy.sparse.csc_matrix(ROWS)), 2, shuffle=False)
    for _ in range(2):
        for minibatch in list(reader):
            matrix, wanted = minibatch["s"], ROWS[minibatch.ids]
            matrix.check_format()
            assert set(vars(matrix)) >= set(vars(scipy.sparse.csr_array((2, 4))))
            assert np.array_equal(matrix @ np.arange(4), wanted @ np.arange(4))
            assert np.array_equal(matrix[1:].T.toarray(), wanted[1:].T)
            matrix.data[0] = 0
            matrix.eliminate_zeros()


def test_repeated_entries_add_up_and_the_users_matrix_is_left_alone():
    matrix = scipy.sparse.csr_array(([1.0, 2, 4], [2, 0, 2], [0, 3]), (1, 3))
    assert everything(sources.arrays(s=matrix))["s"].data.tolist() == [2, 5]
    assert matrix.indices.tolist() == [2, 0, 2]


def test_indices_of_both_widths_join():
    narrow = scipy.sparse.csr_array(ROWS)
    wide = narrow.copy()
    wide.indices, wide.indptr = wide.indices.astype(np.int64), wide.indptr.astype(np.int64)
    joined = sources.concat(sources.arrays(s=narrow), sources.arrays(s=wide))
    assert np.array_equal(joined.read([7, 0, 11])["s"].toarray(), ROWS[[1, 0, 5]])


def test_a_matrix_shows_samples_as_columns():
    x, s = Matrix(), Matrix()
    DataReader(both(), 4, shuffle=False).GetMinibatch(x, s)
    assert (x.array.tolist(), s.shape, s[1, 0]) == ([[1, 2, 3, 4]], (4, 2), 1)
    assert np.array_equal(s, ROWS[:2].T)


def test_sorting_cuts_padding():
    source = sources.arrays(x=[[1] * length for length in np.random.default_rng(0).integers(1, 100, 2000)])
    cells = [
        sum(mb["x"].size for mb in DataReader(source, 800, transforms={"x": Pad()}, **options)) / source.lengths().sum()
        for options in ({}, {"sort_by_length": 500}, {"sort_by_length": True, "window": 500})
    ]
    assert cells[0] > 1.7 and max(cells[1:]) < 1.1


def test_statistics_count_samples_and_zeros():
    assert sources.mean_std(both(), "s") == pytest.approx((ROWS.mean(), ROWS.std()))
    assert sources.mean_std(both(), "x")[0] == pytest.approx(np.concatenate(WORDS[:6]).mean())


def test_packed_samples_with_offsets():
    source = sources.arrays(x=sources.sequences(np.arange(5), offsets=[0, 2, 2, 5]))
    assert [sequence.tolist() for sequence in everything(source)["x"]] == [[0, 1], [], [2, 3, 4]]
    for offsets in ([0, 6], [1, 5], [0, 3, 2, 5], [0.0, 5.0]):
        with pytest.raises(ArgumentError, match="offsets"):
            sources.sequences(np.arange(5), offsets=offsets)


def test_a_bad_label_names_its_sequence_at_its_minibatch():
    reader = DataReader(sources.arrays(x=WORDS), 4, shuffle=False, transforms={"x": OneHot(10)})
    assert [reader.GetMinibatch().ids.tolist() for _ in range(2)] == [[0, 1], [2]]
    with pytest.raises(DataError, match="Sample 3 has 'x' = 10"):
        reader.GetMinibatch()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"minibatch_mode": "full"}, "cannot go with sequences"),
        ({"minibatch_mode": "drop"}, "cannot go with sequences"),
        ({"replacement": True}, "cannot go with sequences"),
        ({"sort_by_length": 0.5}, "sort_by_length"),
        ({"dtype": "float16"}, "Add Dense"),
        ({"transforms": {"s": Normalize()}}, "needs Dense"),
        ({"transforms": {"s": [Dense(), Pad()]}}, "needs sequences"),
        ({"transforms": {"x": [Pad(), Normalize()]}}, "must come last"),
        ({"transforms": {"x": Pad(0.5)}}, "does not fit"),
        ({"transforms": {"x": Flip()}}, "needs images"),
        ({"source": sources.arrays(x=WORDS, x_offsets=range(7))}, "Rename"),
    ],
)
def test_what_is_refused(options, message):
    with pytest.raises(ArgumentError, match=message):
        DataReader(**{"source": both(), "minibatch_size": 4, **options})


def test_dense_rows_take_any_transform_and_type():
    transforms = {"s": [Dense(), lambda row, generator: row[::-1]]}
    minibatch = DataReader(
        sources.arrays(s=scipy.sparse.csr_array(ROWS)), 6, transforms=transforms, dtype="float16"
    ).GetMinibatch()
    assert (minibatch["s"].dtype, minibatch["s"].tolist()) == (np.float16, ROWS[minibatch.ids, ::-1].tolist())


def test_a_state_knows_the_lengths_and_the_sorting(fixtures):
    stored = json.loads((fixtures / "stored" / "state_v2_sequences.json").read_text())
    words = [[sequence] * (1 + sequence % 5) for sequence in range(40)]
    reader = DataReader(sources.arrays(x=words), **stored["options"])
    reader.load_state_dict(stored["state"])
    assert (reader.state_dict(), drain(reader), ids_of(reader)) == (stored["state"], *stored["then"])
    words[1], words[3] = words[3], words[1]
    for source, options, message in (
        (sources.arrays(x=words), {}, "lengths"),
        (reader.source, {"sort_by_length": False}, "sort_by_length"),
    ):
        with pytest.raises(StateError, match=message):
            DataReader(source, **{**stored["options"], **options}).load_state_dict(stored["state"])


@pytest.mark.peers
@pytest.mark.parametrize("output", ["torch", "jax"])
def test_frameworks_get_their_sparse_types(output):
    minibatch = DataReader(
        both(), 9, shuffle=False, output=output, dtype="float32", transforms={"x": Pad()}
    ).GetMinibatch()
    assert {type(part).__module__.partition(".")[0][:3] for part in minibatch.values()} == {output[:3]}
    assert np.array_equal(minibatch["s"].to_dense() if output == "torch" else minibatch["s"].todense(), ROWS[:3])
    assert minibatch["x_lengths"].tolist() == [3, 1, 4]


def test_a_list_of_sparse_rows_is_their_matrix():
    listed = [scipy.sparse.coo_array(row) for row in ROWS]
    assert np.array_equal(everything(sources.arrays(x=listed))["x"].toarray(), ROWS)
    with pytest.raises(ArgumentError, match="a row for each sample"):
        sources.sequences(listed)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: sources.arrays(x=[np.ma.array([1, 2], mask=[0, 1]), np.ma.array([3])]), "masked"),
        (lambda: sources.arrays(x=[np.ma.array([1, 2], mask=[0, 1])] * 2), "masked"),
        (lambda: sources.sequences([1, 2], offsets=[[0], [1, 2]]), "offsets"),
        (lambda: DataReader(both(), 4, transforms={"x": Pad(2**70)}), "does not fit"),
        (lambda: DataReader(both(), 4, transforms={"x": Pad(-1e9)}, dtype={"x": "float16"}), "does not fit"),
    ],
)
def test_nothing_is_lost_quietly(call, message):
    with pytest.raises(ArgumentError, match=message):
        call()


def peak_megabytes(call):
    call()
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1] / 1e6
    finally:
        tracemalloc.stop()


def test_memory_follows_the_minibatch_and_not_the_data():
    lengths = np.where(np.arange(200_000) % 500, 2, 2000)
    source = sources.arrays(x=sources.sequences(np.ones(lengths.sum(), np.int64), offsets=np.r_[0, lengths.cumsum()]))
    assert peak_megabytes(lambda: DataReader(source, 3000, transforms={"x": Pad()}, num_workers=0).GetMinibatch()) < 30
    long = sources.arrays(x=sources.sequences(np.ones(10**7, np.int16), offsets=np.arange(0, 10**7 + 1, 2000)))
    assert peak_megabytes(lambda: sources.mean_std(long, "x")) < 10


@pytest.mark.parametrize("per", ["stream", "feature"])
def test_sparse_statistics_are_the_dense_ones(per):
    rows = np.where(ROWS == 2, [np.nan, 5, 6, 7], ROWS)
    sparse, dense = (
        sources.mean_std(sources.arrays(features=form(rows)), per=per) for form in (scipy.sparse.csr_array, np.array)
    )
    axis = 0 if per == "feature" else None
    assert np.allclose([sparse, dense], [np.nanmean(rows, axis), np.nanstd(rows, axis)])
