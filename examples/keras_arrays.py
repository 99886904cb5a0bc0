"""What Keras's `fit` draws from arrays: `KERAS_BACKEND=torch minibatch-reader check examples/keras_arrays.py:make`."""

import keras
import numpy as np


class Recorder(keras.Model):
    """Hands each batch to `record`, and learns nothing."""

    def call(self, inputs):
        return inputs

    def train_step(self, batch):
        self.record(batch)
        return {}


def make(features, labels, batch_size, shuffle, seed, epoch):
    keras.utils.set_random_seed(seed)
    model, batches, weights = Recorder(), [], np.ones(len(labels))
    model.record = batches.append
    model.compile(run_eagerly=True)
    model.fit(
        features, labels, batch_size, epoch + 1, initial_epoch=epoch, shuffle=shuffle, sample_weight=weights, verbose=0
    )
    return iter(batches)
