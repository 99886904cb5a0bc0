"""This package implements `check`, which runs the invariants on a loader factory and reports the results."""
