"""The transforms of torchvision and Albumentations repeat, with no change to the user's code."""

import itertools
import sys
from importlib.metadata import version

import numpy as np
import pytest
from PIL import Image

from reader import DataReader, sources

torch = pytest.importorskip("torch")
from reader.torch import DataLoader  # noqa: E402

pytestmark = [pytest.mark.peers, pytest.mark.filterwarnings("ignore:This (DataLoader will create|process)")]
PIXELS = np.random.default_rng(0).integers(0, 256, (40, 40, 3), np.uint8)


def with_torchvision():
    # A CUDA build of torchvision cannot load its compiled operators beside a CPU build of PyTorch. Transforms use none.
    if "+cpu" in torch.__version__ and "+cpu" not in version("torchvision") and "torchvision" not in sys.modules:
        for name in ("nms", "qnms"):
            torch.library.define(f"torchvision::{name}", "(Tensor boxes, Tensor scores, float threshold) -> Tensor")
    from torchvision.transforms import v2

    steps = v2.Compose([v2.RandomResizedCrop(16), v2.RandAugment(), v2.PILToTensor()])
    return lambda: steps(Image.fromarray(PIXELS))


def with_albumentations():
    a = pytest.importorskip("albumentations")
    steps = a.Compose([a.RandomCrop(16, 16), a.OneOf([a.GaussNoise(), a.ColorJitter()], p=1)])
    return lambda: steps(image=PIXELS)["image"]


class Pictures:
    def __init__(self, transform):
        self.transform = transform

    def __len__(self):
        return 48

    def __getitem__(self, index):
        return self.transform(), index


def loader(dataset, workers):
    return DataLoader(dataset, 4, True, num_workers=workers, generator=torch.Generator().manual_seed(0))


def reader(dataset, workers):
    return DataReader(sources.dataset(dataset), 4, num_workers=workers, workers="process").tuples()


@pytest.mark.parametrize("front", [loader, reader])
@pytest.mark.parametrize("library", [with_torchvision, with_albumentations])
def test_any_worker_count_and_a_resume_give_the_same_pictures(front, library, monkeypatch):
    monkeypatch.setenv("NO_ALBUMENTATIONS_UPDATE", "1")  # Importing it would otherwise ask the network.
    monkeypatch.syspath_prepend(f"{sys.prefix}/apart")  # Where `make peers` puts torchvision.

    def pictures(batches):
        return [np.asarray(picture).tobytes() for x, _ in batches for picture in x]

    whole, first, second = (front(Pictures(library()), workers) for workers in (0, 2, 3))
    expected, batches = pictures(whole) + pictures(whole), iter(first)
    head = pictures(itertools.islice(batches, 5))
    second.load_state_dict(first.state_dict())
    assert head + pictures(second) + pictures(second) == expected
    assert len(set(expected)) > 90
