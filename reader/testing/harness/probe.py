"""This module runs a loader briefly to find the capabilities that its factory's signature does not show."""

from typing import Any

import numpy as np

from reader.testing.harness.case import Case
from reader.testing.harness.decoding import LoaderFormatError
from reader.testing.harness.factory import LoaderFactory, factory_error
from reader.testing.harness.session import CntkEpoch, accepts
from reader.testing.harness.trace import EpochRecord
from reader.testing.harness.trial import Trial
from reader.testing.harness.violations import CannotTell, LoaderFailure

PROBE_CASE = Case(48, 4)
_LARGE_SAMPLE_COUNT = 4099
# For a factory that declines the usual case, or raises on it.
_OTHER_CASES = (
    Case(48, 4, shuffle=True, mode="drop"),
    Case(1024, 32),
    Case(49, 7),
    Case(5, 1),
    Case(48, 4, num_workers=2),
)


def probe(factory: LoaderFactory) -> None:
    """Add to `factory.capabilities`. If the loader fails in every case here, that is "unprobed"."""
    if "epoch" in factory.capabilities or factory.options.before_epoch:
        factory.capabilities.add("epochs")
    factory.capabilities |= {"labels"} if factory.labelled else set()
    has_failed = False
    for case in (PROBE_CASE, *_OTHER_CASES):
        trial = Trial(factory, factory.adapt(case))
        try:
            with trial.catch_loader_errors():
                return _detect_capabilities(factory, trial)
        except LoaderFailure as failure:
            if isinstance(failure.__cause__, LoaderFormatError):
                raise factory_error(f"The factory is not in the right form: {failure.__cause__}.") from None
            has_failed = True
        except CannotTell:
            continue
    factory.capabilities |= {"unprobed"} if has_failed else set()
    return None


def _has_state(loader: Any) -> bool:
    """A wrapper may have both methods only to hand them on to a loader that lacks them."""
    try:
        loader.state_dict()
    except (AttributeError, NotImplementedError):
        return False
    except Exception:
        return hasattr(loader, "load_state_dict")  # `resume` reports that.
    return hasattr(loader, "load_state_dict")


def _are_weights(trial: Trial, *records: EpochRecord) -> bool:
    """Return whether a third item is fixed for each sample, under any seed, and is too regular to be random."""
    other_seed = Trial(trial.factory, trial.factory.adapt(trial.case.but(seed=1))).read(1)[0][0]
    drawn = [record for record in (*records, other_seed) if record.noise is not None]
    pairs = {pair for record in drawn for pair in zip(record.ids.tolist(), np.asarray(record.noise).tolist())}
    values = [value for _, value in sorted(pairs)]
    is_regular = 2 * len(set(values)) <= len(values) or values in (sorted(values), sorted(values, reverse=True))
    return len(pairs) == len(dict(pairs)) and is_regular


def _detect_capabilities(factory: LoaderFactory, trial: Trial) -> None:
    capabilities, session = factory.capabilities, trial.session()
    loader = session.loader(0)
    if isinstance(loader, CntkEpoch):
        capabilities |= {"batch_size", "epoch", "epochs"}
        capabilities |= {"epoch_size"} if accepts(loader.reader.StartMinibatchLoop, 3) else set()
        capabilities |= {"world_size"} if hasattr(loader.reader, "StartDistributedMinibatchLoop") else set()
    first = trial.observe(loader)
    capabilities |= first.capabilities
    most = min(factory.options.max_samples or _LARGE_SAMPLE_COUNT, _LARGE_SAMPLE_COUNT)
    if "batch_size" not in capabilities and len(first.sizes) < 3 and trial.case.samples < most:
        # The loader's own minibatch size shows only where there are several.
        return _detect_capabilities(factory, trial.but(samples=_LARGE_SAMPLE_COUNT))
    capabilities |= {"len"} if first.length is not None else set()
    capabilities |= {"state"} if _has_state(loader) else set()
    if trial.case.sequences and factory.per_rank and set(first.sizes[:-1]) == {trial.case.batch_size}:
        capabilities.add("rows")  # Its batch_size counts sequences, as PyTorch's does.
    if "batch_size" not in capabilities:
        factory.fixed["batch_size"] = max([*first.sizes, 1])
    later = first
    if "epochs" in capabilities or not hasattr(loader, "__next__"):
        capabilities.add("epochs")
        later = trial.observe(session.loader(1))
    elif (again := trial.observe(loader)).sizes:
        # This iterator rewinds itself.
        capabilities.add("epochs")
        later = again
    if first.noise is not None:
        capabilities.add("weights" if "third_item" in capabilities and _are_weights(trial, first, later) else "noise")
    if not {"shuffle"} & (capabilities | set(factory.fixed)):
        # With no shuffle parameter, a loader counts as shuffling if its order varies or it shuffles by a seed.
        others = later, Trial(factory, factory.adapt(trial.case.but(seed=1))).read(1)[0][0]
        varies = any(
            len(record.ids) == len(first.ids) and not np.array_equal(record.ids, first.ids) for record in others
        )
        if varies or ("seed" in capabilities and (np.diff(first.ids) < 0).sum() > len(first.ids) / 4):
            factory.fixed["shuffle"] = True
    return None
