"""Damaged files give a result or a ReaderError: `python -m property_tests.fuzz [ROUNDS] [SEED]`.

Run it with NUMBA_BOUNDSCHECK=1 and an empty NUMBA_CACHE_DIR, as test_fuzz.py does.
"""

import gzip
import random
import sys
import tempfile
import warnings
from collections import Counter
from pathlib import Path

import numpy as np

from reader import DataReader, ReaderError, sources
from reader.sources.text import chunks
from tests.sources.formats.test_binary import LABELS, PIXELS, cifar_bytes, saved
from tests.sources.formats.test_table import WAYS
from tests.sources.test_sources import idx_bytes

FIXTURES = Path(__file__).parent.parent / "fixtures"
TOKENS = [bytes([byte]) for byte in b'\0\xff\x80,;\t "#\r\n.e+-09[]{}()$=|:*'] + [
    b"9" * 40,
    b'""',
    b"\r\n",
    b"nan",
    b"," * 70,
]
WIDE = "\n".join(",".join(f"{(i * j) % 300}" + ".25e-03" * (i % 2) for j in range(70)) for i in range(14))


def table(path, draws):
    chunks.CHUNK_BYTES = draws.choice([5, 64, 1 << 20])
    options = {
        "label": [-1, -1, -1, 0, None, "kind"],
        "label_type": ["category"] * 3 + ["regression"],
        "missing": [None, 0, "drop"],
        "dtype": ["float32", "float64", "float16"],
        "header": [None] * 4 + [True, False],
        "delimiter": [None] * 5 + [",", " ", "\t", ", "],
        "categorical": [None] * 4 + [[1]],
        "encoding": ["utf-8"] * 5 + ["latin1", "utf-16"],
    }
    return sources.table(
        path, **{name: draws.choice(values if draws.random() < 0.3 else values[:1]) for name, values in options.items()}
    )


def ctf(path, draws):
    chunks.CHUNK_BYTES = draws.choice([5, 64, 1 << 20])
    streams = draws.choice(
        [None, None, {"x": 3}, {"x": {"dim": 70, "format": "dense"}, "y": {"dim": 9, "format": "sparse"}}]
    )
    return sources.ctf(path, streams, max_errors=draws.choice([0, 0, 99]), dtype=draws.choice(["float32", "float16"]))


def libsvm(path, draws):
    chunks.CHUNK_BYTES = draws.choice([5, 64, 1 << 20])
    options = {
        "width": [None, 50],
        "zero_based": [False, True],
        "label_type": ["category", "regression"],
        "dtype": ["float32", "float64"],
    }
    return sources.libsvm(path, **{name: draws.choice(values) for name, values in options.items()})


def config(path, _):
    return DataReader.from_config_file(path, root=FIXTURES / "cntk").source


PARSERS = {
    "table": (table, [way if isinstance(way, bytes) else way.encode() for way in [*WAYS.values(), *[WIDE] * 8]]),
    "idx": (
        lambda path, _: sources.idx(path),
        [idx_bytes(PIXELS[:, 0, :2, :3]), gzip.compress(idx_bytes(LABELS * 1.0, 14), mtime=0)],
    ),
    "cifar": (lambda path, _: sources.cifar(path), [cifar_bytes(LABELS), cifar_bytes(LABELS, LABELS)]),
    "npy": (lambda path, _: sources.npy(path), [saved(np.save, PIXELS[:, 0, :2, :3])]),
    "npz": (lambda path, _: sources.npz(path), [saved(np.savez_compressed, labels=LABELS), saved(np.savez, LABELS)]),
    "ctf": (
        ctf,
        [
            (FIXTURES / "sparse/words.ctf").read_bytes(),
            b"|y 3:1 1:2 |x " + WIDE.replace(",", " ").replace("\n", "\n|y|x ").encode(),
        ],
    ),
    "libsvm": (
        libsvm,
        [
            (FIXTURES / "sparse/ranked.svm").read_bytes(),
            (b"1" + b"".join(b" %d:.5" % i for i in range(1, 45)) + b"\n") * 9,
        ],
    ),
    "config": (config, [(FIXTURES / "cntk/flowers.cntk").read_bytes()]),
}


def damaged(content, draws):
    data = bytearray(content)
    for _ in range(draws.choice([1, 1, 2, 5])):
        at, other = (draws.randrange(len(data) + 1) for _ in range(2))
        new = draws.choice(
            [b"", draws.choice(TOKENS), draws.choice(TOKENS), draws.randbytes(1), data[other : other + 30]]
        )
        data[at : at + draws.choice([0, 1, 1, len(new), len(new), 9, 10**6])] = new
    return bytes(data)


def fuzz(rounds, seed):
    outcomes, draws = Counter(), random.Random(seed)
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "data")
        for name, (read, samples) in PARSERS.items():
            for _ in range(rounds * (4 if name in ("table", "ctf", "libsvm") else 1)):
                path.write_bytes(content := damaged(draws.choice(samples), draws))
                try:
                    source = read(path, draws)
                    source.read(range(len(source)))
                    outcomes[name, "read"] += 1
                except ReaderError:
                    outcomes[name, "refused"] += 1
                except Exception as error:
                    error.add_note(f"{name}: {content[:3000]!r}")
                    raise
    return outcomes


if __name__ == "__main__":
    outcomes = fuzz(*map(int, [*sys.argv[1:], *["500", "0"][len(sys.argv) - 1 :]]))
    print(dict(outcomes))
    # Each parser must have been seen both to read and to refuse.
    sys.exit(len(outcomes) < 2 * len(PARSERS))
