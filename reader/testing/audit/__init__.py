"""This package implements `audit`, which inspects a loader that is already built on real data."""
