"""Real CuPy on simulated GPUs. Import this before CuPy, or run pytest with `-p tests.backends.cuda.simulator`."""

from tests.backends.cuda.simulator.runtime import machine

# isort: split
from tests.backends.cuda.simulator import kernels

kernels.install()
__all__ = ["machine"]
