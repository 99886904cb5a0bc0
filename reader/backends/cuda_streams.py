"""Makes a CUDA stream current for a while, and always gives the user's back."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any, NamedTuple


@contextmanager
def using(cupy: Any, cuda_stream: Any) -> Iterator[None]:
    """In CuPy 14.2, leaving `with cuda_stream:` forgets a stream that the user chose with `use()`."""
    users = cupy.cuda.get_current_stream()
    cuda_stream.use()
    try:
        yield
    finally:
        users.use()


class _Handle(NamedTuple):
    """CUDA's stream protocol, which PyTorch's own streams have only from 2.10."""

    address: int

    def __cuda_stream__(self) -> tuple[int, int]:
        return 0, self.address


@lru_cache(maxsize=64)
def foreign(cupy: Any, address: int) -> Any:
    """CuPy's object for another library's CUDA stream."""
    return cupy.cuda.Stream.from_external(_Handle(address))
