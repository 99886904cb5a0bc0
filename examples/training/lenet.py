"""Train LeNet on MNIST or Fashion-MNIST, then classify pictures.

python examples/training/lenet.py FOLDER_OF_IDX_FILES [PICTURE.pgm ...]
"""

import argparse
import time
from pathlib import Path

import numpy as np
import torch
from torch import nn

from reader import DataReader, Normalize, Resize, sources

SCALE = Normalize(0, 255)


def lenet():
    """As in NVIDIA's cuDNN sample, where no activation follows a convolution. The loss applies the softmax."""
    return nn.Sequential(
        nn.Conv2d(1, 20, 5),
        nn.MaxPool2d(2),
        nn.Conv2d(20, 50, 5),
        nn.MaxPool2d(2),
        nn.Flatten(),
        nn.Linear(800, 500),
        nn.ReLU(),
        nn.Unflatten(1, (500, 1)),
        nn.LocalResponseNorm(5, alpha=1e-4, beta=0.75),
        nn.Flatten(),
        nn.Linear(500, 10),
    )


def open_part(folder, part):
    return sources.idx(*(next(Path(folder).glob(f"{part}-{kind}*idx*")) for kind in ("images", "labels")))


def reader_of(source, size, transforms=SCALE, **options):
    return DataReader(source, size, transforms={"features": transforms}, layout="NCHW", output="torch", **options)


def train(source, epochs, device="cpu"):
    """The network, and the share of the time that went on waiting for data."""
    torch.manual_seed(0)
    reader = reader_of(source, 128, device=device)
    network = lenet().to(reader.device)
    optimizer = torch.optim.Adam(network.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 3e-3, epochs * len(reader))
    began = time.perf_counter()
    for _ in range(epochs):
        for features, labels in reader.tuples():
            optimizer.zero_grad()
            nn.functional.cross_entropy(network(features), labels).backward()
            optimizer.step()
            schedule.step()
    return network, reader.wait_seconds / (time.perf_counter() - began)


@torch.no_grad()
def predict(network, source, transforms=SCALE):
    reader = reader_of(source, 500, transforms, shuffle=False, device=str(network[0].weight.device))
    return np.concatenate([network(minibatch["features"]).argmax(1).cpu().numpy() for minibatch in reader])


def classify(network, pictures):
    """Light shapes on black, as in the training data."""
    return predict(network, sources.images(pictures, color="grey"), [Resize((28, 28)), SCALE])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("pictures", nargs="*")
    parser.add_argument("--epochs", type=int, default=2)
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    arguments = parser.parse_args()

    network, waited = train(open_part(arguments.folder, "train"), arguments.epochs, arguments.device)
    test = open_part(arguments.folder, "t10k")
    right = predict(network, test) == test.read(range(len(test)))["labels"]
    print(f"Test accuracy {right.mean():.2%}; waited for data {waited:.2%} of the time")
    for picture, label in zip(arguments.pictures, arguments.pictures and classify(network, arguments.pictures)):
        print(f"{picture}: class {label}")


if __name__ == "__main__":
    main()
