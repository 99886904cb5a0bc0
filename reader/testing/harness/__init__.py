"""The harness builds a user's loader on synthetic data, runs it and records what it yields."""
