"""How a worker process's results and errors reach its parent."""

import copyreg
import io
import pickle
import sys
import traceback
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from reader.execution.shared_memory import SMALLEST_SHARED, ParentMemory, WorkerMemory
from reader.support.dtypes import Array

_Span = tuple[int, int, int]


class Outcome(NamedTuple):
    """A task's pickled result or error. Large arrays are in shared memory, and so is a large pickle."""

    content: bytes | _Span
    arrays: list[_Span]
    failed: bool = False

    @property
    def size(self) -> int:
        own = len(self.content) if isinstance(self.content, bytes) else self.content[2]
        return own + sum(size for _, _, size in self.arrays)


class WorkerTraceback(Exception):
    """Where an error was raised in a worker process. It is that error's `__cause__`."""


def packed(result: object, memory: WorkerMemory) -> Outcome:
    """A result, ready to be sent."""
    large: list[pickle.PickleBuffer] = []

    def in_band(buffer: pickle.PickleBuffer) -> bool:
        is_large = buffer.raw().nbytes >= SMALLEST_SHARED
        large.extend([buffer] * is_large)
        return not is_large

    file = io.BytesIO()
    pickler = pickle.Pickler(file, 5, buffer_callback=in_band)
    if torch := sys.modules.get("torch"):
        pickler.dispatch_table = {**copyreg.dispatch_table, torch.Tensor: _reduce_tensor}
    pickler.dump(result)
    content = file.getvalue() if file.tell() < SMALLEST_SHARED else memory.lend(file.getbuffer())
    return Outcome(content, [memory.lend(buffer.raw()) for buffer in large])


def _reduce_tensor(tensor: Any) -> Any:
    """A plain tensor travels as its array, which is many times quicker than PyTorch's own ways."""
    with suppress(TypeError, RuntimeError):  # It is sparse, needs a gradient, is on a GPU, or is of a rare type.
        if not tensor.__dict__:
            is_bfloat16 = tensor.dtype is sys.modules["torch"].bfloat16 and not tensor.requires_grad
            return _tensor_of, (
                (tensor.view(sys.modules["torch"].int16) if is_bfloat16 else tensor).numpy(),
                is_bfloat16,
            )
    return tensor.__reduce_ex__(5)


def _tensor_of(array: Array, is_bfloat16: bool) -> Any:
    import torch

    return torch.from_numpy(array).view(torch.bfloat16) if is_bfloat16 else torch.from_numpy(array)


def packed_error(error: BaseException, worker: int) -> Outcome:
    """An error, in a form that can be raised again even if it cannot be pickled."""
    text = f"In worker process {worker}:\n{''.join(traceback.format_exception(error)).rstrip()}"
    names = [(kind.__module__, kind.__qualname__) for kind in type(error).__mro__]
    parts = [_pickled_or_none(part) for part in (error, error.args, vars(error))]
    return Outcome(pickle.dumps((text, names, str(error), getattr(error, "__notes__", []), parts)), [], failed=True)


def _pickled_or_none(value: object) -> bytes | None:
    with suppress(Exception):
        return pickle.dumps(value)
    return None


def unpacked(outcome: Outcome, memory: ParentMemory) -> Any:
    """The result, or else its error is raised."""
    content = outcome.content if isinstance(outcome.content, bytes) else memory.borrow(*outcome.content).data
    if outcome.failed:
        raise _error_of(*pickle.loads(content))
    return pickle.loads(content, buffers=[memory.borrow(*span) for span in outcome.arrays])


def discard(outcome: Outcome, memory: ParentMemory) -> None:
    """Give back the memory of a result that is no longer wanted."""
    for number, _, _ in [*outcome.arrays, *([] if isinstance(outcome.content, bytes) else [outcome.content])]:
        memory.give_back(number)


def _error_of(
    text: str, names: list[tuple[str, str]], message: str, notes: list[str], parts: list[bytes | None]
) -> BaseException:
    whole, arguments, attributes = map(_unpickled_or_none, parts)
    # A class whose constructor takes other arguments than it stores comes back wrong, or not at all.
    if isinstance(whole, BaseException) and str(whole) == message:
        error = whole
    else:
        known = {(kind.__module__, kind.__qualname__): kind for kind in _subclasses(BaseException)}
        kind = next((known[name] for name in names if name in known), RuntimeError)
        error = kind.__new__(kind)
        error.args = (message,) if arguments is None else arguments
        vars(error).update(attributes or {})
    error.__notes__, error.__cause__ = notes, WorkerTraceback(text)
    return error


def _unpickled_or_none(content: bytes | None) -> Any:
    with suppress(Exception):
        return content and pickle.loads(content)
    return None


def _subclasses(kind: type[BaseException]) -> Iterator[type[BaseException]]:
    yield kind
    for subclass in kind.__subclasses__():
        yield from _subclasses(subclass)
