"""A first look at the loader, for what its factory's signature cannot tell."""

import numpy as np

from reader.testing.cases import Case
from reader.testing.decoding import WrongForm
from reader.testing.subject import StartedLoop, Subject, accepts, wrong_factory
from reader.testing.trial import Trial
from reader.testing.verdicts import Breakdown, CannotTell

PROBE = Case(48, 4)
_MANY = 4099


def probe(subject: Subject) -> None:
    """Adds to `subject.traits`. A loader that breaks down here will do so again, for the invariants to report."""
    if "epoch" in subject.traits:
        subject.traits.add("epochs")
    trial = Trial(subject, subject.fit(PROBE))
    try:
        with trial.driving():
            _look(subject, trial)
    except Breakdown as breakdown:
        if isinstance(breakdown.__cause__, WrongForm):
            raise wrong_factory(f"The factory is not in the right form: {breakdown.__cause__}.") from None
    except CannotTell:
        return


def _look(subject: Subject, trial: Trial) -> None:
    traits, session = subject.traits, trial.session()
    loader = session.loader(0)
    if isinstance(loader, StartedLoop):
        traits |= {"batch_size", "epoch", "epochs"}
        traits |= {"epoch_size"} if accepts(loader.reader.StartMinibatchLoop, 3) else set()
        traits |= {"world_size"} if hasattr(loader.reader, "StartDistributedMinibatchLoop") else set()
    if hasattr(loader, "state_dict") and hasattr(loader, "load_state_dict"):
        traits.add("state")
    traits |= {"labels"} if subject.labelled else set()
    first = trial.observe(loader)
    traits |= first.traits
    if "batch_size" not in traits and len(first.sizes) < 3 and trial.case.samples < _MANY:
        # The loader's own minibatch size shows only where there are several.
        return _look(subject, trial.but(samples=_MANY))
    traits |= {"len"} if first.length is not None else set()
    traits |= {"noise"} if first.noise is not None else set()
    if "batch_size" not in traits:
        subject.fixed["batch_size"] = max([*first.sizes, 1])
    later = first
    if "epochs" in traits or not hasattr(loader, "__next__"):
        traits.add("epochs")
        later = trial.observe(session.loader(1))
    elif (again := trial.observe(loader)).sizes:
        # An iterator that rewinds itself.
        traits.add("epochs")
        later = again
    if not {"shuffle"} & (traits | set(subject.fixed)):
        # With no knob for it, a loader counts as shuffling if its order varies, or if it has a seed to shuffle by.
        others = later, Trial(subject, subject.fit(trial.case.but(seed=1))).read(1)[0][0]
        varies = any(len(one.ids) == len(first.ids) and not np.array_equal(one.ids, first.ids) for one in others)
        if varies or ("seed" in traits and (np.diff(first.ids) < 0).sum() > len(first.ids) / 4):
            subject.fixed["shuffle"] = True
    return None
