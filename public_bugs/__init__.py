"""Runs `check` on the library versions that public reports name, and on releases too large for CI."""
