"""The global random generators of Python, NumPy and PyTorch, behind one interface."""

import base64
import ctypes
import random
import sys
from abc import ABC, abstractmethod
from typing import Any

import numpy as np


class GlobalGenerator(ABC):
    """One library's generator. An instance remembers the last state that it read."""

    name: str

    def __init__(self) -> None:
        self._known: tuple[bytes, Any] = b"", None

    @abstractmethod
    def mark(self) -> bytes:
        """Bytes that change whenever the generator is used. They are far quicker to get than the state."""

    @abstractmethod
    def get_state(self) -> Any:
        """The state, in a form that survives JSON."""

    @abstractmethod
    def set_state(self, state: Any) -> None: ...

    @abstractmethod
    def seed(self, seed: int) -> None:
        """Seed it from 64 random bits."""

    def saved(self) -> tuple[bytes, Any]:
        """The mark and the state. Reading a state is slow, so that is done only if the mark has changed."""
        if (mark := self.mark()) != self._known[0]:
            self._known = mark, self.get_state()
        return self._known

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), ()


def _memory_of(obj: object, kind: type) -> Any:
    """A view of the C fields that `obj` has as an instance of `kind`. It is only ever read.

    The libraries' own calls take 10 and 40 microseconds to give a state, which is more than a light minibatch does.
    """
    return (ctypes.c_char * (kind.__basicsize__ - object.__basicsize__)).from_address(id(obj) + object.__basicsize__)


class PythonGenerator(GlobalGenerator):
    name = "random"

    def __init__(self) -> None:
        super().__init__()
        self._generator: Any = random.random.__self__  # type: ignore[attr-defined]
        self._memory = _memory_of(self._generator, random.Random.__mro__[1])

    def mark(self) -> bytes:
        mark: bytes = self._memory.raw
        return mark if self._generator.gauss_next is None else mark + repr(self._generator.gauss_next).encode()

    def get_state(self) -> Any:
        return random.getstate()

    def set_state(self, state: Any) -> None:
        random.setstate((state[0], tuple(state[1]), state[2]))

    def seed(self, seed: int) -> None:
        random.seed(seed)


class NumpyGenerator(GlobalGenerator):
    name = "numpy"

    def __init__(self) -> None:
        super().__init__()
        legacy = np.random.random_sample.__self__  # type: ignore[attr-defined]
        self._legacy_memory, self._bits = _memory_of(legacy, type(legacy)), None

    def mark(self) -> bytes:
        if (bits := np.random.get_bit_generator()) is not self._bits:  # type: ignore[attr-defined]
            self._bits, self._bits_memory = bits, _memory_of(bits, type(bits))  # type: ignore[assignment]
        mark: bytes = self._legacy_memory.raw + self._bits_memory.raw
        return mark

    def get_state(self) -> Any:
        return plain_state(np.random.get_state(legacy=False))

    def set_state(self, state: Any) -> None:
        np.random.set_state(state)

    def seed(self, seed: int) -> None:
        # PyTorch takes the low half for the same algorithm, and the two must not give the same numbers.
        np.random.seed((seed ^ seed >> 32) & 0xFFFFFFFF)


class TorchGenerator(GlobalGenerator):
    name = "torch"

    def __init__(self) -> None:
        super().__init__()
        self._generator = sys.modules["torch"].default_generator

    def mark(self) -> bytes:
        return bytes(self._generator.get_state().numpy())

    def get_state(self) -> Any:
        return self._generator.get_state()

    def set_state(self, state: Any) -> None:
        self._generator.set_state(torch_state(state))

    def seed(self, seed: int) -> None:
        self._generator.manual_seed(seed)  # torch.manual_seed would also seed every GPU, and take 100 times as long.


def global_generators() -> list[GlobalGenerator]:
    """Those of the libraries that are loaded."""
    has_torch = hasattr(sys.modules.get("torch"), "default_generator")
    return [PythonGenerator(), NumpyGenerator(), *([TorchGenerator()] if has_torch else [])]


def plain_state(state: Any) -> Any:
    """A generator's state with lists for arrays, and text for PyTorch's bytes."""
    if isinstance(state, dict):
        return {key: plain_state(value) for key, value in state.items()}
    if isinstance(state, np.ndarray):
        return state.tolist()
    if isinstance(state, tuple):
        return [list(part) if isinstance(part, tuple) else part for part in state]
    return base64.b64encode(bytes(state.numpy())).decode() if hasattr(state, "numpy") else state


def torch_state(state: Any) -> Any:
    """The tensor for a state of PyTorch's, which may have been made plain."""
    torch = sys.modules["torch"]
    return torch.frombuffer(bytearray(base64.b64decode(state)), dtype=torch.uint8) if isinstance(state, str) else state


def mixed(key: int, value: int) -> int:
    """`absorb` of docs/stored-formats.md, in plain Python."""
    z = (key + (value + 1) * 0x9E3779B97F4A7C15) & 0xFFFFFFFFFFFFFFFF
    z = ((z ^ z >> 30) * 0xBF58476D1CE4E5B9) & 0xFFFFFFFFFFFFFFFF
    z = ((z ^ z >> 27) * 0x94D049BB133111EB) & 0xFFFFFFFFFFFFFFFF
    return z ^ z >> 31
