import numpy as np
import pytest
import scipy.sparse

from fixtures.broken.parts import Passes, cut, order_of, serve
from reader import DataReader, FactoryError, Pad, sources
from reader.testing import audit, plot

COUNT = 1003
ROWS = np.random.default_rng(0).random((COUNT, 3, 2))
CLASSES = np.arange(COUNT) * 10 // COUNT


def loader(ids_of=lambda order: order, rows=ROWS, keys=lambda epoch: epoch):
    return Passes(lambda epoch: serve(rows, CLASSES, cut(ids_of(order_of(COUNT, True, keys(epoch))), 32)))


@pytest.mark.parametrize("mode", ["partial", "drop"])
@pytest.mark.parametrize("ranks", [1, 3])
def test_our_reader_is_clean(mode, ranks):
    train, held = sources.split(sources.arrays(features=ROWS, labels=CLASSES), [0.8, 0.2])
    readers = [DataReader(train, 32, minibatch_mode=mode, shard=(rank, ranks)) for rank in range(ranks)]
    result = audit(readers, validation=DataReader(held, 50), samples=len(train))
    assert (result.problems, result.unknown) == ([], []), result


def with_replacement(order):
    return np.random.default_rng(order[0]).choice(order, COUNT)


def within_windows(order):
    return order[np.argsort(order // 100, kind="stable")]


FAULTS = {
    "doubled": (lambda: audit(loader(lambda order: np.tile(order, 2))), ["repeats"]),
    "padded": (lambda: audit(loader(lambda order: np.resize(order, 1024))), ["repeats"]),
    "replacement": (lambda: audit(loader(with_replacement)), ["repeats", "epochs"]),
    "same order": (lambda: audit(loader(keys=lambda epoch: 0)), ["order"]),
    "weak shuffle": (lambda: audit(loader(within_windows)), ["class_mix"]),
    "lost rows": (lambda: audit(loader(lambda order: order[order > 99]), samples=COUNT), ["count"]),
    "leak": (lambda: audit(loader(), validation=[(ROWS[:9], CLASSES[:9])]), ["validation"]),
    "uneven ranks": (lambda: audit([loader(lambda order: order[:600]), loader(lambda order: order[600:])]), ["steps"]),
    "unsharded": (lambda: audit([loader(), loader()]), ["repeats", "ranks"]),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_faults(fault):
    run, problems = FAULTS[fault]
    result = run()
    assert (result.ok, result.problems) == (False, problems), result


@pytest.mark.parametrize("kept", [COUNT, 992])
def test_equal_rows_in_the_data_are_not_blamed_on_the_loader(kept):
    twins = ROWS[np.arange(COUNT) // 50 * 50 + np.arange(COUNT) % 40]
    result = audit(loader(lambda order: order[:kept], twins))
    assert (result.problems, result.unknown) == ([], ["repeats"]), result
    assert "may hold equal rows" in str(result)


def test_augmented_rows_are_unknown_until_a_key_is_given():
    source = sources.arrays(features=ROWS, labels=CLASSES, index=np.arange(COUNT))
    reader = DataReader(source, 32, transforms={"features": lambda row, generator: row + generator.random()})
    unmarked = Passes(lambda epoch: map(dict, reader))
    result = audit(unmarked)
    assert (result.ok, result.problems, result.unknown) == (False, [], ["repeats", "epochs", "order"])
    assert "too much is unknown: repeats, epochs, order" in str(result)
    assert not audit(unmarked, key="index").unknown


@pytest.mark.parametrize("view", [lambda reader: reader, DataReader.tuples])
def test_our_readers_ids_see_through_augmentation(view):
    source = sources.arrays(features=ROWS, labels=CLASSES)
    noise = {"features": lambda row, generator: row + generator.random()}
    train, held = sources.split(source, [0.8, 0.2], seed=0)
    reader = view(DataReader(train, 32, transforms=noise))
    result = audit(reader, validation=DataReader(held, 32))
    assert (result.ok, result.unknown) == (True, []), result
    other_split = sources.split(source, [0.8, 0.2], seed=1)[1]
    assert audit(reader, validation=DataReader(other_split, 32)).problems == ["validation"]


@pytest.mark.parametrize(
    "options",
    [{"replacement": True}, {"epoch_size": 300}, {"epoch_size": 700}, {"minibatch_mode": "full"}, {"shard": (1, 3)}],
    ids=str,
)
def test_a_readers_own_options_are_no_faults(options):
    result = audit(DataReader(sources.arrays(features=ROWS, labels=CLASSES), 32, **options), 3)
    assert (result.ok, result.unknown) == (True, []), result


def test_options_that_leave_a_question_out_are_still_ok():
    assert audit(loader(), epochs=1).ok
    assert audit(loader(), max_steps=5).ok
    assert not audit(iter(loader())).ok


def test_the_length_of_the_data_settles_equal_rows():
    twins = loader(rows=ROWS[np.arange(COUNT) // 50 * 50 + np.arange(COUNT) % 40])
    assert not audit(twins).ok
    assert audit(twins, samples=COUNT).ok


def test_classes_are_as_they_were_after_an_audit_fails():
    before = DataReader.__iter__
    with pytest.raises(FactoryError, match="key='id' does not pick"):
        audit(DataReader(sources.arrays(features=ROWS), 32), key="id")
    assert DataReader.__iter__ is before


def test_random_flips_over_data_with_twins_are_not_blamed():
    source = sources.arrays(features=ROWS[np.arange(COUNT) % 980], labels=CLASSES[np.arange(COUNT) % 980])
    flips = {"features": lambda row, generator: row[::-1] if generator.random() < 0.5 else row}
    assert audit(DataReader(source, 32, transforms=flips)).problems == []
    assert audit(DataReader(source, 32, transforms=flips, shuffle=False)).problems == ["order", "class_mix"]


@pytest.mark.parametrize(
    "form",
    [
        lambda x, y: ([x, x + 1], y),
        lambda x, y: {"x": x, "more": [y, y]},
        lambda x, y: (tuple(x), tuple({"y": v} for v in y)),
    ],
)
def test_nested_minibatches(form):
    result = audit(Passes(lambda epoch: [form(*pair) for pair in loader(keys=lambda _: epoch)]), samples=COUNT)
    assert result["count"].status == result["repeats"].status == result["epochs"].status == "ok"


def test_text_a_one_shot_iterator_and_an_evaluation_loader():
    texts = [{"text": [f"line {i}", f"line {i + 1}"], "label": [0, 1]} for i in range(0, 40, 2)]
    assert audit(texts).problems == ["order"]
    assert audit(texts, shuffled=False).ok
    assert audit(iter(texts)).unknown == ["epochs", "order"]


def test_what_is_no_loader_is_refused():
    with pytest.raises(FactoryError, match="use check"):
        audit(lambda features: [])


def test_an_audit_can_be_drawn():
    figure = plot(audit(loader(lambda order: np.tile(order, 2))))
    assert figure.axes[1].lines[0].get_ydata().tolist() == [4] * COUNT


WORDS = [np.arange(index, 2 * index % 37 + index + 1) for index in range(1, 301)]
BAGS = scipy.sparse.csr_array(np.tril(np.ones((300, 300))))


@pytest.mark.parametrize(
    ("features", "chain"),
    [(WORDS, []), (WORDS, [Pad(-1)]), (BAGS, []), ([BAGS[i : i + 1 + i % 3] for i in range(300)], [])],
    ids=["packed", "padded", "sparse", "sparse sequences"],
)
def test_sequences_and_sparse_rows_are_followed(features, chain):
    source = sources.arrays(features=features, labels=np.arange(300) % 3)
    rest, held = sources.split(source, [270, 30])
    whole, clean, validation = (
        DataReader(part, size, transforms={"features": chain})
        for part, size in ((source, 200), (rest, 200), (held, 40))
    )
    assert audit(whole, validation=validation)["validation"].count == 30
    result = audit(clean, validation=validation, samples=270)
    assert (result.problems, result.unknown) == ([], []), result


def test_padding_with_no_lengths_clears_nothing():
    padded = DataReader(sources.arrays(features=WORDS), 200, transforms={"features": Pad()}).tuples("features")
    assert "padded" in audit(padded, validation=[(np.zeros((2, 3)),)])["validation"].text
    padded = DataReader(sources.arrays(features=WORDS), 200, transforms={"features": Pad(-1)}).tuples("features")
    assert audit(padded, validation=[(np.zeros((2, 3)),)])["validation"].status == "unknown"
