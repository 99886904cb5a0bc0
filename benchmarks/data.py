import os
import sys
from pathlib import Path

from reader import sources


def fashion_mnist(part="train"):
    folder = Path(os.environ.get("FASHION_MNIST", "/usr/share/datasets/fashion-mnist"))
    if not folder.is_dir():
        sys.exit("Install Debian's dataset-fashion-mnist, or set FASHION_MNIST to the folder of its IDX files.")
    return sources.idx(folder / f"{part}-images-idx3-ubyte.gz", folder / f"{part}-labels-idx1-ubyte.gz")
