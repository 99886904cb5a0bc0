"""What Accelerate and Hugging Face's Trainer do with our loaders, beyond the table of runs."""

import copy
import itertools
import pickle

import pytest

from reader import ArgumentError, DataReader, StateError
from tests.support import counting

pytestmark = pytest.mark.peers


@pytest.fixture
def accelerator():
    from accelerate import Accelerator

    return Accelerator(cpu=True)


def noisy(**options):
    import torch

    from reader.torch import DataLoader
    from tests.trainers.loaders import Items

    torch.manual_seed(0)
    return DataLoader(Items(9), 2, shuffle=True, **options)


def values(batches):
    return [batch["x"].tolist() for batch in batches]


def test_a_prepared_loader_is_ours_and_others_are_not(accelerator):
    from torch.utils import data

    from reader.torch import DataLoader

    prepared = accelerator.prepare(noisy(num_workers=2))
    assert isinstance(prepared, DataLoader)
    assert prepared.groups_batches
    assert values(prepared) == values(accelerator.prepare(noisy()))
    assert type(accelerator.prepare(data.DataLoader(range(3))).base_dataloader) is data.DataLoader


def test_a_source_keeps_the_readers_own_pass(accelerator):
    from reader.torch import DataLoader

    assert accelerator.prepare(DataLoader(counting(9), 2, shuffle=True)).state_dict()["kind"] == "ReaderPass"


@pytest.mark.parametrize("stop", range(6))
def test_a_prepared_loaders_own_state_resumes(accelerator, stop):
    whole, first, second = (accelerator.prepare(noisy()) for _ in range(3))
    seen = values(itertools.islice(first, stop))
    second.load_state_dict(first.state_dict())
    assert (seen + values(second) + values(second))[:10] == values(whole) + values(whole)


def test_a_count_of_batches_is_refused_on_another_number_of_processes(accelerator):
    prepared = accelerator.prepare(noisy())
    prepared.load_state_dict({**prepared.state_dict(), "layout": [2, 2]})
    next(iter(prepared))
    with pytest.raises(StateError, match="middle of an epoch"):
        prepared.load_state_dict({**prepared.state_dict(), "layout": [2, 2]})


def test_skips_add_up_and_need_no_prepare(accelerator):
    from accelerate import skip_first_batches

    twice = skip_first_batches(skip_first_batches(accelerator.prepare(noisy()), 1), 2)
    assert len(twice) == 2
    assert values(twice) == values(accelerator.prepare(noisy()))[3:]
    assert values(skip_first_batches(noisy(), 3)) == values(noisy())[3:]


@pytest.mark.parametrize("copied", [copy.deepcopy, lambda loader: pickle.loads(pickle.dumps(loader))])
def test_a_copy_of_a_prepared_loader_goes_on_at_its_epoch(accelerator, copied):
    prepared = accelerator.prepare(noisy())
    first = values(prepared)
    assert values(copied(prepared)) == values(prepared) != first


def test_ranks_get_each_row_once_in_order_and_in_equal_steps():
    from torch.utils.data import BatchSampler

    from reader.trainers.accelerate.shares import UnpaddedShard

    for rows, size, ranks, split in itertools.product(range(26), (1, 2, 3, 5), (1, 2, 3, 4), (False, True)):
        batches = BatchSampler(range(rows), size * ranks if split else size, False)
        shards = [UnpaddedShard(batches, ranks, rank, split) for rank in range(ranks)]
        dealt = [batch for step in zip(*shards, strict=True) for batch in step]
        assert len(dealt) == ranks * len(shards[0])
        assert all(0 < len(batch) <= size for batch in dealt)
        assert [row for batch in dealt[: len(dealt) - shards[0].fillers] for row in batch] == list(range(rows))
        assert size < 4 or ranks == 1 or rows < 2 * ranks or min(map(len, dealt)) > 1, "batch normalisation would raise"
        assert not shards[0].fillers or size == 1 or rows < ranks


def test_a_state_from_after_a_break_goes_on_either_way(accelerator, tmp_path):
    def resumed(skipped):
        accelerator.load_state(tmp_path)
        return values(accelerator.skip_first_batches(prepared, skipped))

    whole = accelerator.prepare(noisy())
    first, second, prepared = values(whole), values(whole), accelerator.prepare(noisy())
    list(itertools.islice(prepared, 2))
    accelerator.save_state(tmp_path)
    assert (resumed(0), resumed(2)) == (second, first[2:])


def trainer_of(loader, folder, **options):
    import transformers

    from tests.trainers.loaders import Network

    class Trainer(transformers.Trainer):
        def get_train_dataloader(self):
            return loader(self.accelerator)

        get_test_dataloader = get_eval_dataloader = lambda self, _: loader(self.accelerator)

    return Trainer(Network(), transformers.TrainingArguments(folder, use_cpu=True, save_steps=1, **options))


@pytest.mark.parametrize("accumulates", [1, 2])
def test_the_trainer_resumes_a_stream_with_no_length_in_any_pass(tmp_path, accumulates):
    import torch

    from reader.torch import DataLoader
    from tests.trainers.loaders import Stream

    def seen(checkpoint=None):
        options = {"max_steps": 7, "gradient_accumulation_steps": accumulates}
        trainer = trainer_of(lambda own: own.prepare(DataLoader(Stream(range(5)), 2)), tmp_path, **options)
        torch.rand(checkpoint or 0)  # What the script draws first must not matter.
        trainer.train(resume_from_checkpoint=checkpoint and tmp_path / f"checkpoint-{checkpoint}")
        return trainer.model.seen

    whole = seen()
    for step, done in enumerate([1, 2, 3, 4, 5, 6] if accumulates == 1 else [2, 3, 5, 6, 8, 9], 1):
        assert seen(step) == whole[done:]


def test_predictions_that_are_single_floats_stay_as_they_are(tmp_path):
    import torch

    from reader.torch import DataLoader

    def flat(ids):
        return {"x": torch.zeros(3 * len(ids)), "id": torch.tensor(ids)}

    trainer = trainer_of(lambda own: own.prepare(DataLoader(range(7), 2, collate_fn=flat)), tmp_path)
    trainer.prediction_step = lambda model, inputs, *_, **__: (inputs["id"].float().mean(), inputs["id"].float(), None)
    result = trainer.predict([])
    assert (result.predictions.tolist(), result.metrics["test_loss"]) == (list(range(7)), 3)


@pytest.mark.parametrize("view", [lambda reader: reader, DataReader.tuples], ids=["minibatches", "tuples"])
def test_a_bare_reader_is_refused(accelerator, tmp_path, view):
    bare = view(DataReader(counting(9), 2, output="torch"))
    with pytest.raises(ArgumentError, match=r"reader\.torch\.DataLoader"):
        accelerator.prepare(bare)
    with pytest.raises(ArgumentError, match=r"reader\.torch\.DataLoader"):
        trainer_of(lambda _: bare, tmp_path).train()
    accelerator.register_for_checkpointing(bare)


def test_the_trainer_refuses_epochs_of_unequal_length(tmp_path):
    from reader.torch import DataLoader
    from tests.trainers.loaders import Items

    class Growing(list):
        def set_epoch(self, epoch):
            self[:] = [[row] for row in range(2 + epoch)]

    with pytest.raises(ArgumentError, match="Epoch 1 has 3 batches"):
        trainer_of(lambda own: own.prepare(DataLoader(Items(9), batch_sampler=Growing())), tmp_path).train()
