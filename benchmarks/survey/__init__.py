"""Every source, transform, order option, type and interface, beside the fastest of what one would otherwise write.

`ONLY=pattern` in the environment picks cases by name.
"""

import os
import re
import tempfile
from pathlib import Path

from benchmarks.survey import augmenting, commands, opening, serving  # noqa: F401
from benchmarks.survey.cases import CASES
from benchmarks.timing import race, ratio_row


def measure(build, count, slice_s):
    """Our slowest interface, and the fastest peer."""
    with tempfile.TemporaryDirectory() as folder:
        ours, peers = build(count, Path(folder))
        times = race({**ours, **peers}, 3, slice_s)
    peer = min(peers, key=times.get)
    return max(map(times.get, ours)), peer, times[peer]


def run():
    met = True
    for work, (build, large, small) in CASES.items():
        if re.search(os.environ.get("ONLY", ""), work):
            ours, _, theirs = measure(build, small, 0.03)
            met &= ratio_row(work, large, "rows", *measure(build, large, 0.1), 1, theirs / ours)
    return met
