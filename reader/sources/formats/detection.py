"""Telling a file's format by its first bytes."""

import re
from pathlib import Path

from reader.errors import DataError
from reader.sources.files import open_bytes

_SIGNATURES = {
    "idx": rb"\0\0[\x08\x09\x0b-\x0e][\x01-\x20]",
    "npy": rb"\x93NUMPY",
    "npz": rb"PK\x03\x04(?s:.{26}.{0,200}?)\.npy",
    "parquet": rb"PAR1[\0-\x1f]|ARROW1\0\0|\xff\xff\xff\xff(?s:.)(?s:.)\0\0",
    "pickle": rb"\x80[\x02-\x05]",
    "zip": rb"PK\x03\x04",
    "HDF5": rb"\x89HDF\r\n",
    "bzip2": rb"BZh[1-9]1AY",
    "xz": rb"\xfd7zXZ\0",
    "tar": rb"(?s:.{257})ustar[\0 ]",
}
_CTF_LINE = re.compile(rb"\d*\s*\|(#|[^\s\d|][^\s|]*(\s+[-+.\d]|\s+\|[^\s\d|]))")
_LIBSVM_LINE = re.compile(rb"[-+.\deE]+\s+(qid:\d+\s+)?\d+:[-+.\deE]+(\s+\d+:|\s*#|$)")
_WAYS_OUT = {
    "pickle": "Loading one can run any code, so none is loaded. Of CIFAR, fetch the binary version.",
    "zip": "Unpack it or, if it is a spreadsheet, save it as CSV.",
    "HDF5": "Read it with h5py, and pass the arrays to sources.arrays.",
    **dict.fromkeys(("bzip2", "xz", "tar"), "Unpack it first."),
}


def format_of(path: Path) -> str | None:
    """Name a file's format by its signature. Returns None for text, and for binary formats that have none."""
    with open_bytes(path) as file:
        head = file.read(512)
    return next((name for name, signature in _SIGNATURES.items() if re.match(signature, head)), None)


def text_format_of(path: Path) -> str:
    """Guess a text file's format from its first line that is not blank."""
    with open_bytes(path) as file:
        lines = file.read(1 << 16).removeprefix(b"\xef\xbb\xbf").splitlines()
    filled = [line.strip() for line in lines if line.strip() and not line.lstrip().startswith(b"#")][:20]
    if ".ctf" in path.suffixes or (filled and _CTF_LINE.match(filled[0])):
        return "ctf"
    return "libsvm" if any(map(_LIBSVM_LINE.match, filled)) else "table"


def refuse_other_format(path: Path, expected: str) -> None:
    if (found := format_of(path)) not in (None, expected):
        way_out = _WAYS_OUT.get(str(found), f"Open it with sources.{found}.")
        raise DataError(f"{path}, byte 0: this is a {found} file, which sources.{expected} does not read. {way_out}")
