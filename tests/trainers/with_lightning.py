"""One case under Lightning."""

import os
from contextlib import suppress

import lightning
import torch
from lightning.pytorch.callbacks import OnExceptionCheckpoint

from tests.trainers.cases import EPOCHS
from tests.trainers.loaders import READ, Network, make_loader, reseed

RANK, RANKS = int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))
QUIET = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False, "accelerator": "cpu"}
OPTIONS = {
    "twice an epoch": {"val_check_interval": 0.5},
    "reloaded": {"reload_dataloaders_every_n_epochs": 1},
    "64-true": {"precision": "64-true"},
}
HOOKS = ("train_epoch_start", "train_batch_end", "validation_batch_start", "validation_end", "train_epoch_end")


class Module(lightning.LightningModule):
    def __init__(self, case, fails_at=None, stops_at=None):
        super().__init__()
        self.case, self.network, self.evaluations = case, Network(), []
        self.fails_at, self.stops_at = fails_at, stops_at

    def train_dataloader(self):
        return make_loader(self.case, True, (RANK, RANKS))

    def val_dataloader(self):
        return make_loader(self.case, False, (RANK, RANKS))

    def outputs(self, batch):
        if self.case.data.startswith("reader"):
            assert batch.ids.tolist() == batch["id"].tolist()
        return self.network(**batch) if isinstance(batch, dict) else self.network(*batch)

    def training_step(self, batch, index):
        if len(self.network.seen) == self.fails_at:
            raise InterruptedError
        self.network.epoch = self.current_epoch
        self.trainer.should_stop = len(self.network.seen) + 1 == self.stops_at  # As `max_time` sets it.
        return self.outputs(batch)["loss"]

    def on_validation_start(self):
        self.evaluated = []

    def validation_step(self, batch, index):
        outputs = self.outputs(batch)
        on_step = self.case.option == "logs each step"
        self.evaluated += outputs["ids"].tolist()
        self.log(
            "mean", outputs["loss"], batch_size=len(outputs["ids"]), sync_dist=True, on_step=on_step, on_epoch=True
        )

    def on_validation_end(self):
        if not self.trainer.sanity_checking:
            mean = self.trainer.callback_metrics["mean"].item()
            self.evaluations.append({"epoch": self.current_epoch, "own": self.evaluated, "mean": mean})

    def configure_optimizers(self):
        if self.case.option == "estimated steps":
            assert self.trainer.estimated_stepping_batches > 0
        return torch.optim.SGD(self.parameters(), 0.1)


class SaveEverywhere(lightning.Callback):
    def __init__(self, folder):
        self.folder, self.saved = folder, {}
        for hook in HOOKS:
            setattr(self, f"on_{hook}", lambda trainer, module, *_, hook=hook: self.save(hook, trainer, module))

    def save(self, hook, trainer, module):
        name = f"{hook} after {len(module.network.seen)}"
        if name not in self.saved and trainer.current_epoch in ((1,) if "batch" in hook else (0, 1)):
            self.saved[name] = self.folder / f"{len(self.saved)}.ckpt", len(module.network.seen)
            trainer.save_checkpoint(self.saved[name][0])


def fit(module, folder, seed=0, checkpoint=None, **options):
    case = module.case
    options = {"max_epochs": EPOCHS, "enable_checkpointing": False, **OPTIONS.get(case.option, {}), **options}
    options |= {"devices": RANKS, "strategy": "ddp"} if RANKS > 1 else {}
    options |= {"accumulate_grad_batches": case.accumulates, "limit_val_batches": float(case.validates)}
    reseed(seed)
    trainer = lightning.Trainer(default_root_dir=folder, num_sanity_val_steps=0, **QUIET, **options)
    with suppress(InterruptedError):
        trainer.fit(module, ckpt_path=checkpoint)
    trainer.strategy.barrier()
    return trainer


def run(case, folder):
    whole, saving = Module(case), SaveEverywhere(folder)
    steps = fit(whole, folder, callbacks=[saving]).global_step
    saved, resumes = saving.saved, []
    for name, module, options in (
        ("max_steps", Module(case), {"max_steps": 1}),
        ("should_stop", Module(case, stops_at=2), {}),
        ("an error", Module(case, fails_at=2), {"callbacks": [OnExceptionCheckpoint(folder / "an error")]}),
    ):
        trainer = fit(module, folder / name, enable_checkpointing=name != "an error" or None, **options)
        if name != "an error":
            trainer.save_checkpoint(folder / name / "after fit.ckpt")
        for file in sorted((folder / name).rglob("*.ckpt")):
            saved[f"{name}, {file.stem}"] = file, len(module.network.seen)
    for name, (checkpoint, done) in saved.items():
        # Lightning resumes by other rules once it has a `max_steps`.
        for options in [{}] + [{"max_steps": steps}] * (case.accumulates == 1 and "batch" not in name):
            fit(module := Module(case), folder, 1, checkpoint, **options)
            outcome = {"seen": module.network.seen, "evaluations": module.evaluations, "reads": len(READ)}
            resumes.append({"way": f"{name} {options}", "done": done, **outcome})
    network = whole.network
    return {"seen": network.seen, "gradients": network.gradients, "evaluations": whole.evaluations, "resumes": resumes}
