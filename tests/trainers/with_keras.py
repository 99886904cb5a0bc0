"""Keras's back end is chosen on import, so these checks run in a process of their own for each."""

import keras
import numpy as np
import pytest

from reader import ArgumentError, DataReader, Pad, sources
from reader.keras import Dataset

ROWS, EPOCHS = 23, 4


class Ids(keras.metrics.Metric):
    """The rows of the latest batch, and how often each has come since the epoch began."""

    def __init__(self):
        super().__init__(name="ids")
        self.latest, self.counts = (self.add_variable((ROWS,), "zeros") for _ in range(2))

    def update_state(self, ids, predictions, sample_weight=None):
        rows = keras.ops.sum(keras.ops.one_hot(keras.ops.reshape(keras.ops.cast(ids, "int32"), (-1,)), ROWS), 0)
        self.latest.assign(rows)
        self.counts.assign(self.counts + rows)

    def result(self):
        return {f"{name} {i}": getattr(self, name)[i] for name in ("latest", "counts") for i in range(ROWS)}


def fixed(**options):
    data = sources.arrays(features=np.arange(ROWS, dtype="float32")[:, None], labels=np.arange(ROWS))
    return DataReader(data, 4, **options)


def sequences(**options):
    rows = [np.ones(1 + i * 5 % 7, np.float32) for i in range(ROWS)]
    data = sources.arrays(features=rows, labels=np.arange(ROWS))
    return DataReader(data, 12, transforms={"features": Pad(multiple=7)}, **options)


def compiled(reader):
    model = keras.Sequential([keras.Input(next(iter(reader))["features"].shape[1:]), keras.layers.Dense(1)])
    model.compile("adam", "mae", metrics=[Ids()], jit_compile=False)
    return model


def fit(model, data, **options):
    seen = []

    class Notes(keras.callbacks.Callback):
        def on_train_batch_end(self, batch, logs):
            seen.append([i for i in range(ROWS) if logs[f"latest {i}"]])

    return seen, model.fit(data, callbacks=[Notes()], verbose=0, **options).history


def expected(make, *epochs):
    reader = make()
    return [sorted(minibatch.ids) for epoch in epochs for minibatch in (reader.set_epoch(epoch), reader)[1]]


def check_epochs(make):
    model, data = compiled(make()), Dataset(make())
    seen, history = fit(model, data, epochs=EPOCHS, validation_data=Dataset(make(shuffle=False)))
    assert seen == expected(make, *range(EPOCHS))
    assert all(history[f"{part}counts {i}"] == [1] * EPOCHS for part in ("", "val_") for i in range(ROWS))
    assert fit(model, data)[0] == expected(make, EPOCHS)
    assert fit(model, data, initial_epoch=2, epochs=4)[0] == expected(make, 2, 3)


def check_the_rest():
    model, data = compiled(fixed()), Dataset(fixed())
    assert [sorted(data[i][1]) for i in (3, 0, 1, -1)] == [expected(fixed, 0)[i] for i in (3, 0, 1, -1)]
    assert fit(model, data, epochs=2, steps_per_epoch=len(data))[0] == expected(fixed, 0, 1)
    with pytest.raises(ArgumentError, match="epoch_size"):
        fit(model, data, steps_per_epoch=2)
    rows = np.arange(ROWS, dtype="float32")[:, None]
    predictions = model.predict(Dataset(DataReader(sources.arrays(features=rows), 4, shuffle=False)), verbose=0)
    np.testing.assert_allclose(predictions, model.predict(rows, verbose=0), rtol=1e-5)
    x, y, weights = Dataset(fixed(), {"input": "features"}, sample_weight="labels")[0]
    assert x["input"][:, 0].tolist() == y.tolist() == weights.tolist()
    with pytest.raises(ArgumentError, match="features"):
        Dataset(fixed(), "feature")[0]


if __name__ == "__main__":
    lengths = {len(expected(sequences, epoch)) for epoch in range(EPOCHS)}
    assert len(lengths) > 1
    check_epochs(fixed)
    check_epochs(sequences)
    check_the_rest()
