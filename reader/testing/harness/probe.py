"""This module runs a loader briefly to find the capabilities that its factory's signature does not show."""

import numpy as np

from reader.testing.harness.case import Case
from reader.testing.harness.decoding import LoaderFormatError
from reader.testing.harness.factory import CntkEpoch, LoaderFactory, accepts, factory_error
from reader.testing.harness.trial import Trial
from reader.testing.harness.violations import CannotTell, LoaderFailure

PROBE_CASE = Case(48, 4)
_LARGE_SAMPLE_COUNT = 4099


def probe(factory: LoaderFactory) -> None:
    """Add to `factory.capabilities`. A loader that fails here will fail again, and the invariants report that."""
    if "epoch" in factory.capabilities:
        factory.capabilities.add("epochs")
    trial = Trial(factory, factory.adapt(PROBE_CASE))
    try:
        with trial.catch_loader_errors():
            _detect_capabilities(factory, trial)
    except LoaderFailure as failure:
        if isinstance(failure.__cause__, LoaderFormatError):
            raise factory_error(f"The factory is not in the right form: {failure.__cause__}.") from None
    except CannotTell:
        return


def _detect_capabilities(factory: LoaderFactory, trial: Trial) -> None:
    capabilities, session = factory.capabilities, trial.session()
    loader = session.loader(0)
    if isinstance(loader, CntkEpoch):
        capabilities |= {"batch_size", "epoch", "epochs"}
        capabilities |= {"epoch_size"} if accepts(loader.reader.StartMinibatchLoop, 3) else set()
        capabilities |= {"world_size"} if hasattr(loader.reader, "StartDistributedMinibatchLoop") else set()
    if hasattr(loader, "state_dict") and hasattr(loader, "load_state_dict"):
        capabilities.add("state")
    capabilities |= {"labels"} if factory.labelled else set()
    first = trial.observe(loader)
    capabilities |= first.capabilities
    if "batch_size" not in capabilities and len(first.sizes) < 3 and trial.case.samples < _LARGE_SAMPLE_COUNT:
        # The loader's own minibatch size shows only where there are several.
        return _detect_capabilities(factory, trial.but(samples=_LARGE_SAMPLE_COUNT))
    capabilities |= {"len"} if first.length is not None else set()
    capabilities |= {"noise"} if first.noise is not None else set()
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
    if not {"shuffle"} & (capabilities | set(factory.fixed)):
        # With no shuffle parameter, a loader counts as shuffling if its order varies or it shuffles by a seed.
        others = later, Trial(factory, factory.adapt(trial.case.but(seed=1))).read(1)[0][0]
        varies = any(
            len(record.ids) == len(first.ids) and not np.array_equal(record.ids, first.ids) for record in others
        )
        if varies or ("seed" in capabilities and (np.diff(first.ids) < 0).sum() > len(first.ids) / 4):
            factory.fixed["shuffle"] = True
    return None
