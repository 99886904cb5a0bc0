"""How the timeline is cut into epochs and minibatches, and a block of rows into their arrays."""
