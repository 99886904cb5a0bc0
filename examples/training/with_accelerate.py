"""A loop on Accelerate, with gradient accumulation. Run it again to go on from the last checkpoint.

accelerate launch examples/training/with_accelerate.py FOLDER
"""

import sys
from pathlib import Path

import numpy as np
import torch
from accelerate import Accelerator, DataLoaderConfiguration

from reader import sources
from reader.torch import DataLoader

EPOCHS = 3


def main(folder):
    features = np.random.default_rng(0).standard_normal((1102, 8), np.float32)
    train, held_out = sources.fold(sources.arrays(features=features, labels=features[:, :3].argmax(1)), 0, 10)
    config = DataLoaderConfiguration(use_stateful_dataloader=True)  # Checkpoints then hold the place in the epoch.
    accelerator = Accelerator(gradient_accumulation_steps=2, dataloader_config=config)
    model = torch.nn.Linear(8, 3)
    model, optimizer, loader, validation = accelerator.prepare(
        model, torch.optim.SGD(model.parameters(), 0.5), DataLoader(train, 16, shuffle=True), DataLoader(held_out, 16)
    )
    if Path(folder).exists():
        accelerator.load_state(folder)

    for _ in range(loader.iteration, EPOCHS):
        for batch in loader:
            with accelerator.accumulate(model):
                accelerator.backward(torch.nn.functional.cross_entropy(model(batch["features"]), batch["labels"]))
                optimizer.step()
                optimizer.zero_grad()
            if accelerator.sync_gradients:
                accelerator.save_state(folder)

    with torch.no_grad():
        hits = [accelerator.gather_for_metrics(model(b["features"]).argmax(1) == b["labels"]) for b in validation]
    accelerator.print(f"Accuracy: {torch.cat(hits).float().mean():.3f} on {sum(map(len, hits))} rows")
    accelerator.end_training()


if __name__ == "__main__":
    main(*sys.argv[1:])
