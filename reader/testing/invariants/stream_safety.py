"""This invariant looks for races between the loader's CUDA streams and the consumer's.

Copying each minibatch to the host at once would hide a race, so the copies are made on the GPU.
"""

import importlib
import itertools
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any, TypeAlias

import numpy as np

from reader.testing.common import arrays
from reader.testing.harness.causes import Cause
from reader.testing.harness.decoding import decode, split_minibatch
from reader.testing.harness.trial import Trial
from reader.testing.harness.violations import Violation
from reader.testing.invariants.randomness import is_deterministic

# For each minibatch: far longer than a loader takes to hand out the next, so that it runs well ahead.
_DELAY_CYCLES, _DELAY_SIDE = 400_000, 4096
# Enough to hold the loader's next copy up for about as long.
_BUSY_BYTES, _BUSY_STEPS = 4 << 20, 64
_DELAY = 'extern "C" __global__ void delay() { for (long long end = clock64() + %d; clock64() < end;); }'

_Consumer: TypeAlias = tuple[Callable[[], object], Callable[[], object], Callable[[Any], Any]]


def stream_safety(trial: Trial) -> None:
    """Check that a consumer that never synchronises, and frees each minibatch at once, sees the right rows.

    A slow one shows memory that is reused too soon. A quick one, beside a busy bus, shows a copy with no wait.
    """
    wanted, labelled = trial.epochs[0][0], trial.factory.labelled
    with trial.catch_loader_errors():
        example = split_minibatch(next(iter(trial.session().loader(trial.case.epoch))), labelled=labelled)[0]
        for side, is_slow in itertools.product((False, True), repeat=2):
            with _consumer(example, side=side) as (delay, occupy_bus, copy):
                taken = []
                for step, minibatch in enumerate(trial.iterate(trial.session().loader(trial.case.epoch))):
                    if is_slow:
                        delay()
                    elif step < _BUSY_STEPS:
                        occupy_bus()
                    kept = split_minibatch(minibatch, labelled=labelled)[: 1 + labelled]
                    taken.append(
                        tuple(copy(part) if arrays.is_on_gpu(part) else arrays.host_copy(part) for part in kept)
                    )
                    del minibatch, kept
                seen = decode([trial.copy_to_host(minibatch) for minibatch in taken], trial.case)
            same = seen.batches == wanted.batches if is_deterministic(trial) else sorted(seen.ids) == sorted(wanted.ids)
            defects = seen.value_defect, seen.alignment_defect
            if not same or defects != (wanted.value_defect, wanted.alignment_defect):
                name = f"{'slow' if is_slow else 'quick'} consumer on {'its own' if side else 'the default'} stream"
                raise Violation(
                    f"For a {name}, {defects[0] or defects[1] or 'other samples come'}.", Cause.CUDA_STREAM_RACE
                )


def _consumer(example: Any, *, side: bool) -> AbstractContextManager[_Consumer]:
    """Make a CUDA stream current, and give functions that delay it, queue an upload beside it, and copy on it."""
    kinds = {"cupy": _in_cupy, "jax": _in_jax, "jaxlib": _in_jax}
    return kinds.get(arrays.framework(example), _in_pytorch)(example, side)


@contextmanager
def _in_cupy(example: Any, side: bool) -> Iterator[_Consumer]:
    cupy = sys.modules["cupy"]
    kernel = cupy.RawKernel(_DELAY % _DELAY_CYCLES, "delay")
    with example.device, cupy.cuda.Stream(non_blocking=True) if side else cupy.cuda.get_current_stream():
        with (bus := cupy.cuda.Stream(non_blocking=True)):
            target = cupy.empty(_BUSY_BYTES, "uint8")
        rows = importlib.import_module("cupyx").empty_pinned(_BUSY_BYTES, "uint8")
        try:
            yield lambda: kernel((1,), (1,), ()), lambda: target.set(rows, bus), lambda array: array.copy()
        finally:
            bus.synchronize()


@contextmanager
def _in_pytorch(example: Any, side: bool) -> Iterator[_Consumer]:
    torch = sys.modules["torch"]
    cuda, rows = torch.cuda, torch.empty(_BUSY_BYTES, dtype=torch.uint8, pin_memory=True)
    with cuda.device(example.device), cuda.stream(cuda.Stream() if side else cuda.current_stream()):
        bus = cuda.Stream()

        def occupy_bus() -> None:
            with cuda.stream(bus):
                rows.to(example.device, non_blocking=True)

        yield lambda: cuda._sleep(_DELAY_CYCLES), occupy_bus, lambda tensor: tensor.clone()


@contextmanager
def _in_jax(example: Any, _side: bool) -> Iterator[_Consumer]:
    """JAX has one CUDA stream for its work, and no call that only waits, so a product of matrices is the delay."""
    jax, device, rows = sys.modules["jax"], next(iter(example.devices())), np.zeros(_BUSY_BYTES, np.uint8)
    square = jax.numpy.ones((_DELAY_SIDE, _DELAY_SIDE), "float32", device=device)
    yield lambda: square @ square, lambda: jax.device_put(rows, device), jax.numpy.copy
