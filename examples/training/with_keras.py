"""Keras 3 on any back end. If it is stopped, run it again to go on from the last whole epoch.

KERAS_BACKEND=jax python examples/training/with_keras.py FOLDER
"""

import sys

import keras
import numpy as np

from reader import DataReader, sources
from reader.keras import Dataset


def main(folder):
    features = np.random.default_rng(0).standard_normal((1102, 8), np.float32)
    train, held_out = sources.fold(sources.arrays(features=features, labels=features[:, :3].argmax(1)), 0, 10)
    model = keras.Sequential([keras.Input((8,)), keras.layers.Dense(3, "softmax")])
    model.compile(keras.optimizers.SGD(0.5), "sparse_categorical_crossentropy", metrics=["accuracy"])
    history = model.fit(
        Dataset(DataReader(train, 16)),
        validation_data=Dataset(DataReader(held_out, 16, shuffle=False)),
        epochs=3,
        callbacks=[keras.callbacks.BackupAndRestore(folder)],
    ).history
    print(f"Accuracy: {history['val_accuracy'][-1]:.3f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
