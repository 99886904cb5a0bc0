"""Timing contenders against each other, and printing the results as Markdown."""

import statistics
import time

ROUNDS = 5
SLICE_S = 0.15


def race(contenders, rounds=ROUNDS, slice_s=SLICE_S):
    """Median seconds a call. Contenders take turns, so that a slow spell of the machine hits them all."""
    times = {name: [] for name in contenders}
    for round_ in range(rounds + 1):
        for name, call in contenders.items():
            # Lets the last contender's spinning threads go to sleep.
            time.sleep(slice_s / 5)
            calls, began = 0, time.perf_counter()
            while not calls or time.perf_counter() - began < slice_s:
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


def row(*cells):
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def table(*headings):
    print()
    row(*headings)
    row(*["---"] * len(headings))


def marked(text, met):
    return text + ("" if met else ", missed")


def _figure(value):
    return f"{value:,.{2 if value < 2 else 1 if value < 20 else 0}f}"


def ratio_table():
    table("Work", "Ours", "Beside", "Ratio", "Target", "When small")


def ratio_row(work, amount, unit, ours, peer, theirs, target, small=None):
    """`ours` and `theirs` are the seconds that `amount` takes. Returns whether the target is met."""
    scale, prefix = next((step for step in ((1e9, "G"), (1e6, "M"), (1e3, "k")) if amount / ours >= step[0]), (1, ""))
    met = target is None or theirs / ours >= target
    wanted = "" if target is None else marked(f"{target}x", met)
    rate = f"{_figure(amount / ours / scale)} {prefix}{'' if unit == 'B' else ' '}{unit}/s".replace("  ", " ")
    row(work, rate, peer, f"{_figure(theirs / ours)}x", wanted, f"{_figure(small)}x" if small else "")
    return met
