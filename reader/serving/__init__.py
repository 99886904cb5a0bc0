"""From a timeline, a source and a device to the minibatches that a reader hands out."""
