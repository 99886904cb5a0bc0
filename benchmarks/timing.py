"""Timing contenders against each other, and printing the result as Markdown."""

import statistics
import time

ROUNDS = 5
SLICE_S = 0.15


def race(contenders, rounds=ROUNDS):
    """Median seconds a call. Contenders take turns, so that a slow spell of the machine hits them all."""
    times = {name: [] for name in contenders}
    for round_ in range(rounds + 1):
        for name, call in contenders.items():
            # Lets the last contender's spinning threads go to sleep.
            time.sleep(0.03)
            calls, began = 0, time.perf_counter()
            while not calls or time.perf_counter() - began < SLICE_S:
                call()
                calls += 1
            if round_:
                times[name].append((time.perf_counter() - began) / calls)
    return {name: statistics.median(seconds) for name, seconds in times.items()}


def drain(minibatches):
    for _ in minibatches:
        pass


def fastest(times, prefix=""):
    return min((name for name in times if name.startswith(prefix)), key=times.get)


class Table:
    def __init__(self, title, *headings):
        self.met = True
        print(f"\n{title}\n")
        self.row(*headings)
        self.row(*["---"] * len(headings))

    def row(self, *cells):
        print(f"| {' | '.join(map(str, cells))} |", flush=True)

    def ratio(self, value, target=None):
        missed = target is not None and value < target
        self.met &= not missed
        return f"{value:.{2 if value < 2 else 1}f}x" + (f" (MISSED {target}x)" if missed else "")
