"""Start, get, iterate, abandon, save and restore in any order, against a model of the cursor."""

import json

from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from reader import DataReader
from tests.support import counting, epoch_length, ids_of, model_epoch, share, timeline


class Cursor(RuleBasedStateMachine):
    @initialize(
        samples=st.integers(3, 12),
        epoch_size=st.integers(5, 20),
        size=st.integers(1, 3),
        mode=st.sampled_from(["partial", "full", "drop"]),
        seed=st.integers(0, 3),
    )
    def build(self, samples, epoch_size, size, mode, seed):
        self.shape = samples, epoch_size, size, mode
        self.options = {"epoch_size": epoch_size, "minibatch_mode": mode, "seed": seed}
        self.line = timeline(samples, 1300 // samples, seed=seed)
        self.saved = []
        self.open((0, 1))
        self.move(0)

    def open(self, shard):
        self.shard = shard
        self.reader = DataReader(counting(self.shape[0]), self.shape[2], shard=shard, **self.options)

    def move(self, epoch, skip=0):
        self.epoch, self.touched, self.restored, self.broke = epoch, False, False, False
        self.left = model_epoch(*self.shape, epoch, skip)
        self.skip = skip

    def take(self):
        rows = self.left.pop(0)
        self.touched, self.restored, self.broke = True, False, False
        self.skip = rows[-1] + 1 - self.epoch * epoch_length(*self.shape[1:])
        return [self.line[at] for at in share(rows, *self.shard)]

    def place(self):
        return (self.epoch, self.skip) if self.left else (self.epoch + 1, 0)

    @rule(epoch=st.integers(0, 3), cntk=st.booleans())
    def start(self, epoch, cntk):
        if cntk:
            self.reader.StartMinibatchLoop(self.shape[2], epoch)
        else:
            self.reader.set_epoch(epoch)
        if not (self.restored and epoch == self.epoch):
            self.move(epoch)

    @rule()
    def get(self):
        minibatch = self.reader.GetMinibatch()
        assert (minibatch and minibatch.ids.tolist()) == (self.take() if self.left else None)

    @rule(steps=st.none() | st.integers(1, 4))
    def iterate(self, steps):
        if self.touched:
            self.move(self.epoch + 1)
        seen = []
        for minibatch in self.reader:
            seen.append(minibatch)
            if len(seen) == steps:
                break
        assert ids_of(seen) == [self.take() for _ in self.left[:steps]]
        self.broke = True

    @rule()
    def close(self):
        self.reader.close()

    @rule()
    def save(self):
        self.saved.append((json.dumps(self.reader.state_dict()), self.place()))

    @precondition(lambda self: self.saved)
    @rule(data=st.data(), shard=st.sampled_from([None, (0, 1), (1, 2), (0, 3)]))
    def restore(self, data, shard):
        state, place = data.draw(st.sampled_from(self.saved))
        if shard:
            self.open(shard)
        self.reader.load_state_dict(json.loads(state))
        self.move(*place)
        self.restored = True

    @invariant()
    def knows_its_epoch(self):
        assert self.reader.epoch == (self.epoch + 1 if self.broke else self.place()[0])


TestCursor = Cursor.TestCase
