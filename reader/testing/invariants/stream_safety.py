"""This invariant looks for races between the loader's CUDA streams and the consumer's.

Copying each minibatch to the host at once would hide a race, so the copies are made on the GPU.
"""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from reader.testing.common import arrays
from reader.testing.harness.causes import Cause
from reader.testing.harness.decoding import decode, split_minibatch
from reader.testing.harness.trial import Trial
from reader.testing.harness.violations import Violation
from reader.testing.invariants.randomness import is_deterministic

# For each minibatch: far longer than a loader takes to hand out the next, so that it runs well ahead.
_DELAY_CYCLES = 400_000
_DELAY = 'extern "C" __global__ void delay() { for (long long end = clock64() + %d; clock64() < end;); }'


def stream_safety(trial: Trial) -> None:
    """Check that a slow consumer that never synchronises, and frees each minibatch at once, sees the right rows."""
    wanted, labelled = trial.epochs[0][0], trial.factory.labelled
    with trial.catch_loader_errors():
        example = split_minibatch(next(iter(trial.session().loader(trial.case.epoch))), labelled=labelled)[0]
        for name, side in (("the default stream", False), ("a stream of its own", True)):
            with _consumer(example, side=side) as (delay, copy):
                taken = []
                for minibatch in trial.iterate(trial.session().loader(trial.case.epoch)):
                    delay()
                    kept = split_minibatch(minibatch, labelled=labelled)[: 1 + labelled]
                    taken.append(
                        tuple(copy(part) if arrays.is_on_gpu(part) else arrays.host_copy(part) for part in kept)
                    )
                    del minibatch, kept
                seen = decode([trial.copy_to_host(minibatch) for minibatch in taken], trial.case)
            same = seen.batches == wanted.batches if is_deterministic(trial) else sorted(seen.ids) == sorted(wanted.ids)
            defects = seen.value_defect, seen.alignment_defect
            if not same or defects != (wanted.value_defect, wanted.alignment_defect):
                raise Violation(
                    f"For a slow consumer on {name}, {defects[0] or defects[1] or 'other samples come'}.",
                    Cause.CUDA_STREAM_RACE,
                )


@contextmanager
def _consumer(example: Any, *, side: bool) -> Iterator[tuple[Any, Any]]:
    """Make a CUDA stream current, and yield two functions: one delays that stream, and one copies on it."""
    if arrays.framework(example) == "cupy":
        cupy = sys.modules["cupy"]
        kernel = cupy.RawKernel(_DELAY % _DELAY_CYCLES, "delay")
        with example.device, cupy.cuda.Stream(non_blocking=True) if side else cupy.cuda.get_current_stream():
            yield lambda: kernel((1,), (1,), ()), lambda array: array.copy()
    else:
        cuda = sys.modules["torch"].cuda
        with cuda.device(example.device), cuda.stream(cuda.Stream() if side else cuda.current_stream()):
            yield lambda: cuda._sleep(_DELAY_CYCLES), lambda tensor: tensor.clone()
