"""Whether there is a GPU to use, and which."""

import importlib
from typing import Any

from reader.errors import DeviceError
from reader.launcher import local_rank

_NO_DEVICE = 100


class _Absent(DeviceError):
    """There is no GPU. With this error device="auto" falls back to the host, which it does not for a broken one."""


def load_cupy() -> Any:
    try:
        return importlib.import_module("cupy")
    except ImportError as error:
        if isinstance(error, ModuleNotFoundError) and error.name == "cupy":
            raise _Absent(
                "A GPU needs CuPy, which is not installed: pip install 'minibatch-reader[cuda13]', or [cuda12] "
                "if nvidia-smi shows CUDA 12. Or use device='cpu'."
            ) from None
        raise DeviceError(
            f"CuPy is installed, but cannot be imported: {error}\nReinstall it, or use device='cpu'."
        ) from error


def _gpu_count() -> int:
    runtime = load_cupy().cuda.runtime
    try:
        count: int = runtime.getDeviceCount()
    except runtime.CUDARuntimeError as error:
        if not runtime.driverGetVersion():
            raise _Absent(
                "There is no NVIDIA driver. Install one (nvidia-smi must work), or use device='cpu'."
            ) from None
        if error.status != _NO_DEVICE:
            raise DeviceError(
                f"The NVIDIA driver does not work with this CuPy: {error}. Update the driver, install the extra "
                "that matches the CUDA version in nvidia-smi (cuda12 or cuda13), or use device='cpu'."
            ) from error
        count = 0
    if not count:
        raise _Absent("The NVIDIA driver sees no GPU. Check nvidia-smi and CUDA_VISIBLE_DEVICES, or use device='cpu'.")
    return count


def has_gpu() -> bool:
    try:
        return _gpu_count() > 0
    except _Absent:
        return False


def gpu_index(asked: int | None) -> int:
    """With none asked for: the current GPU if the user has chosen one other than 0, and otherwise the local rank's."""
    count = _gpu_count()
    # A launcher that shows each rank one GPU has chosen already.
    index = (
        asked if asked is not None else int(load_cupy().cuda.runtime.getDevice()) or (count > 1 and local_rank()) or 0
    )
    if index >= count:
        origin = "was asked for" if asked is not None else "is this local rank's"
        raise DeviceError(f"GPU {index} {origin}, but there are only {count}. Choose from cuda:0 to cuda:{count - 1}.")
    return index
