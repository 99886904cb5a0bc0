"""Draws the README's chart from the table in docs/performance.md: `python -m benchmarks.chart`."""

from pathlib import Path

from matplotlib.figure import Figure

DOCS = Path(__file__).parents[1] / "docs"
SHOWN = [
    ("Fashion-MNIST, minibatches of 128", "DataLoader"),
    ("Fashion-MNIST, minibatches of 128", "The best loop"),
    ("5,000,000 x 28 float32, minibatches of 256", "The best loop"),
    ("Sparse rows, 20 of 100,000, minibatches of 256", "SciPy's row indexing"),
    ("A table of pixels, spaces", "Polars"),
    ("A table of decimals, 6 places", "Polars"),
    ("LIBSVM, 75 decimals a row", "scikit-learn"),
    ("Augmented JPEGs, first sweep", "DALI"),
    ("Augmented JPEGs, cached", "DALI"),
]

if __name__ == "__main__":
    rows = [line[2:].split(" | ") for line in (DOCS / "performance.md").read_text().splitlines()]
    found = {(cells[0], cells[2]): cells[3] for cells in rows if len(cells) > 3}
    ratios = [found[key] for key in SHOWN]
    figure = Figure(figsize=(8, 3.4), layout="constrained")
    axes = figure.subplots()
    names = [f"{work} / {peer}" for work, peer in SHOWN]
    bars = axes.barh(names, [float(ratio.removesuffix("x")) - 1 for ratio in ratios], left=1, color="#3b6ea5")
    axes.bar_label(bars, ratios, padding=3)
    axes.set(xscale="log", xlim=(1, 60), xlabel="Times as fast as the peer")
    axes.set_xticks([1, 2, 5, 10, 20, 50], ["1", "2", "5", "10", "20", "50"])
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(DOCS / "speed.png", dpi=100)
