"""This package implements `watch`, which observes loaders while a training script drives them."""
