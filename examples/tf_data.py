"""tf.data: `minibatch-reader check examples/tf_data.py:make`."""

import tensorflow as tf


def make(features, labels, batch_size, shuffle, drop_last, seed):
    data = tf.data.Dataset.from_tensor_slices((features, labels))
    return (data.shuffle(len(labels), seed) if shuffle else data).batch(batch_size, drop_last)


def small_buffer(features, labels, batch_size, shuffle, seed):
    data = tf.data.Dataset.from_tensor_slices((features, labels))
    return (data.shuffle(1000, seed) if shuffle else data).batch(batch_size)
