"""A CUDA kernel's source, compiled for the host."""

import ctypes
import functools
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
def compiled(code, name):
    """A function of (groups, threads, words), where each word is an address or an integer."""
    entry = f'extern "C" void launch(int g, int t, const long long* w, int f) {{ run_grid({name}, g, t, w, f); }}'
    with tempfile.TemporaryDirectory() as folder:
        command = ["c++", *FLAGS, "-include", Path(__file__).with_name("shim.h"), "-xc++", "-", "-o", f"{folder}/k.so"]
        subprocess.run(command, input=code + entry, text=True, check=True)
        launch = ctypes.CDLL(f"{folder}/k.so").launch

    def run(groups, threads, words, first_only=False):
        launch(groups, threads, (ctypes.c_longlong * len(words))(*words), first_only)

    return run
