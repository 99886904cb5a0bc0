"""Us beside the peers, in one run. `python -m benchmarks --help` lists the suites."""
