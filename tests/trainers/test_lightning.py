"""What Lightning does with our loaders, beyond the table of runs."""

import pytest

from reader import DataReader, Pad, StateError, sources
from tests.support import counting, ids_of

pytestmark = pytest.mark.peers
QUIET = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False, "accelerator": "cpu"}


@pytest.fixture(params=["lightning.pytorch", "pytorch_lightning"])
def fit(request, tmp_path):
    """Trains, and gives the batches and the trainer."""
    import torch

    lightning = pytest.importorskip(request.param)

    class Module(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.weight, self.seen = torch.nn.Parameter(torch.ones(1)), []

        def training_step(self, batch, index):
            self.seen.append(batch)
            return self.weight.sum()

        def configure_optimizers(self):
            return self.optimise(self) if self.optimise else torch.optim.SGD(self.parameters(), 0.1)

        def validation_step(self, batch, index):
            self.log("flat", 1.0, batch_size=1)

    def fit(loader, after=None, validation=None, optimise=None, **options):
        trainer, module = lightning.Trainer(default_root_dir=tmp_path, **QUIET, **options), Module()
        module.optimise = optimise
        trainer.fit(module, loader, validation or [], ckpt_path=after and after.checkpoint_callback.best_model_path)
        return module.seen, trainer

    return fit


def reader(rows=10, size=3):
    return DataReader(counting(rows), size, output="torch")


def labels(batches):
    return [batch["labels"].tolist() for batch in batches]


def test_overfit_batches_gives_one_batch_again_and_again(fit):
    assert ids_of(fit(reader(), overfit_batches=1, max_epochs=3)[0]) == ids_of(reader())[:1] * 3


@pytest.mark.parametrize("precision", ["64-true", "bf16-true", "16-true"])
def test_a_true_precision_keeps_what_describes_a_minibatch(fit, precision):
    seen = fit({"a": reader(), "b": [reader(8, 2)]}, precision=precision, max_epochs=1)[0]
    assert [batch["a"].global_size for batch in seen] == [3, 3, 3, 1]
    assert ids_of(batch["b"][0] for batch in seen) == ids_of(reader(8, 2))
    assert str(seen[0]["a"]["features"].dtype).endswith(precision[-7:-5])


def test_max_time_is_resumed(fit):
    first, trainer = fit(reader(), max_time={"microseconds": 1}, max_epochs=2)
    assert len(first) == 1
    assert ids_of(first + fit(reader(), trainer, max_epochs=2)[0]) == ids_of(fit(reader(), max_epochs=2)[0])


def test_a_reader_resumes_with_another_minibatch_size(fit):
    first, trainer = fit(reader(20, 2), max_steps=3)
    rest = fit(reader(20, 5), trainer, max_epochs=2)[0]
    assert [batch.size for batch in rest] == [5, 5, 4, 5, 5, 5, 5]
    assert [row for ids in ids_of(first + rest[:3]) for row in ids] == ids_of(reader(20, 20))[0]


@pytest.mark.parametrize("stop", [1, 2, 3, 4, 5, 7])
def test_loaders_of_unequal_length_resume_side_by_side(fit, stop):
    import torch

    from reader.torch import DataLoader

    def run(after=None, **options):
        torch.manual_seed(bool(after))
        seen, trainer = fit([reader(), reader(4, 2), DataLoader(counting(4), 2, shuffle=True)], after, **options)
        return list(map(labels, seen)), trainer

    first, trainer = run(max_steps=stop)
    assert first + run(trainer, max_epochs=3)[0] == run(max_epochs=3)[0]


def test_other_data_may_follow_a_whole_epoch_but_not_a_part(fit):
    assert len(fit(reader(6), fit(reader(), max_epochs=1)[1], max_epochs=2)[0]) == 2
    with pytest.raises(StateError, match="samples"):
        fit(reader(6), fit(reader(), max_steps=2)[1], max_epochs=2)


def test_a_checkpoint_of_another_loader_is_refused_in_mid_epoch(fit):
    from torch.utils import data

    from reader.torch import DataLoader

    theirs = data.DataLoader(range(10), 3)
    assert len(fit(DataLoader(range(10), 3), fit(theirs, max_epochs=1)[1], max_epochs=2)[0]) == 4
    with pytest.raises(StateError, match="middle of an epoch"):
        fit(DataLoader(range(10), 3), fit(theirs, max_steps=2)[1], max_epochs=2)


@pytest.mark.parametrize("persistent", [False, True])
def test_workers_change_no_batch(fit, persistent):
    import torch

    from reader.torch import DataLoader
    from tests.trainers.loaders import Items

    def run(workers, after=None, **options):
        torch.manual_seed(0)
        loader = DataLoader(Items(9), 2, True, num_workers=workers, persistent_workers=persistent and workers > 0)
        seen, trainer = fit(loader, after, **options)
        return [batch["x"].tolist() for batch in seen], trainer

    first, trainer = run(2, max_steps=7)
    assert first + run(1, trainer, max_epochs=3)[0] == run(0, max_epochs=3)[0]


def test_one_loader_may_train_and_validate(fit):
    import torch

    from reader.torch import DataLoader

    def run(after=None, **options):
        torch.manual_seed(0)
        loader = DataLoader(range(8), 2, shuffle=True)
        seen, trainer = fit(loader, after, loader, val_check_interval=1, num_sanity_val_steps=0, **options)
        return [batch.tolist() for batch in seen], trainer

    first, trainer = run(max_steps=3)
    assert first + run(trainer, max_epochs=2)[0] == run(max_epochs=2)[0]


@pytest.mark.parametrize("seed", range(3))
def test_a_schedule_of_the_estimated_length_is_long_enough(fit, seed):
    import torch

    def one_cycle(module):
        optimiser = torch.optim.SGD(module.parameters(), 0.1)
        schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 1, module.trainer.estimated_stepping_batches)
        return [optimiser], [{"scheduler": schedule, "interval": "step"}]

    data = sources.arrays(x=[[1.0] * (1 + i * 7 % 11) for i in range(30)])
    train = DataReader(data, 20, seed=seed, output="torch", transforms={"x": Pad()})
    seen, trainer = fit(train, optimise=one_cycle, max_epochs=8)
    assert 0 <= trainer.estimated_stepping_batches - len(seen) < 8


def test_a_plateau_is_seen_in_an_epoch_that_was_resumed(fit):
    import torch

    def plateau(module):
        optimiser = torch.optim.SGD(module.parameters(), 1)
        schedule = torch.optim.lr_scheduler.ReduceLROnPlateau(optimiser, factor=0.5, patience=0)
        return {"optimizer": optimiser, "lr_scheduler": {"scheduler": schedule, "monitor": "flat"}}

    def run(after=None, **options):
        return fit(reader(), after, reader(), plateau, **options)[1]

    rates = [
        own.optimizers[0].param_groups[0]["lr"] for own in (run(max_epochs=4), run(run(max_steps=6), max_epochs=4))
    ]
    assert rates == [0.125, 0.125]
