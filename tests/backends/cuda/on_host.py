"""A CUDA kernel's source, compiled for the host."""

import ctypes
import functools
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

# A misaligned access is a fault on a GPU, so it traps here too.
FLAGS = ["-std=c++17", "-O1", "-shared", "-fPIC", "-ffp-contract=off", "-fno-strict-aliasing"]
FLAGS += ["-fsanitize=alignment", "-fsanitize-undefined-trap-on-error"]


def require_compiler():
    if not shutil.which("c++"):
        pytest.skip("running the CUDA kernels on the host needs a C++ compiler")


@functools.cache
def _library(code):
    entry = 'extern "C" void run_{0}(int g, int t, const long long* w, int f) {{ run_grid({0}, g, t, w, f); }}'
    entries = "".join(map(entry.format, re.findall(r"__global__ void (\w+)", code)))
    with tempfile.TemporaryDirectory() as folder:
        command = ["c++", *FLAGS, "-include", Path(__file__).with_name("shim.h"), "-xc++", "-", "-o", f"{folder}/k.so"]
        subprocess.run(command, input=code + entries, text=True, check=True)
        return ctypes.CDLL(f"{folder}/k.so")


def compiled(code, name):
    """A function of (groups, threads, words), where each word is an address or an integer."""
    launch = _library(code)[f"run_{name}"]

    def run(groups, threads, words, first_only=False):
        launch(groups, threads, (ctypes.c_longlong * len(words))(*words), first_only)

    return run
