"""Lightning on any number of ranks. Stop it with Ctrl-C, and run it again to go on from the last checkpoint.

python examples/training/with_lightning.py FOLDER [RANKS]
"""

import sys
from pathlib import Path

import lightning
import numpy as np
import torch
from lightning.pytorch.callbacks import ModelCheckpoint

from reader.torch import DataLoader


class Points(torch.utils.data.Dataset):
    def __init__(self, rows, seed, noise=0.0):
        self.points, self.noise = np.random.default_rng(seed).standard_normal((rows, 8), np.float32), noise

    def __len__(self):
        return len(self.points)

    def __getitem__(self, index):
        point = torch.from_numpy(self.points[index])
        return point + self.noise * torch.randn(8), point[:3].argmax()


class Classifier(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(8, 3)

    def train_dataloader(self):
        return DataLoader(Points(1001, 0, noise=0.1), batch_size=16, shuffle=True)

    def val_dataloader(self):
        return DataLoader(Points(101, 1), batch_size=16)

    def training_step(self, batch, index):
        return torch.nn.functional.cross_entropy(self.layer(batch[0]), batch[1])

    def validation_step(self, batch, index):
        self.log("accuracy", (self.layer(batch[0]).argmax(1) == batch[1]).float().mean(), sync_dist=True)

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.5)


def main(folder, ranks=1):
    saving, last = ModelCheckpoint(folder, every_n_train_steps=10, save_last=True), Path(folder, "last.ckpt")
    trainer = lightning.Trainer(max_epochs=3, devices=int(ranks), callbacks=[saving], logger=False)
    trainer.fit(model := Classifier(), ckpt_path=last if last.exists() else None)
    trainer.print(f"Accuracy: {trainer.validate(model, verbose=False)[0]['accuracy']:.3f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
