"""Augmented images: real JPEGs beside DALI and PyTorch with Pillow, and CIFAR-size arrays beside the DataLoader."""

import math
import os
import random
import sys
import tempfile
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import torch
from nvidia.dali import fn, pipeline_def, types
from PIL import Image
from torch.utils.data import DataLoader

from benchmarks.timing import drain, fastest, race, ratio_row
from reader import DataReader, Flip, Normalize, PaddedCrop, RandomResizedCrop, sources
from reader.support.machine import cores

MEAN, STD = [123.7, 116.3, 103.5], [58.4, 57.1, 57.4]
TENSOR_MEAN, TENSOR_STD = torch.tensor(MEAN)[:, None, None], torch.tensor(STD)[:, None, None]
SIZE, COUNT = 32, 1024


class Photographs:
    """What torchvision's transforms do, without their overhead."""

    def __init__(self, files):
        self.files = files

    def __len__(self):
        return len(self.files)

    def __getitem__(self, index):
        image = Image.open(self.files[index]).convert("RGB")
        width, height = image.size
        for _ in range(10):
            area, ratio = image.width * image.height * random.uniform(0.08, 1), (4 / 3) ** random.uniform(-1, 1)
            if (sides := (math.sqrt(area * ratio), math.sqrt(area / ratio)))[0] <= image.width and sides[
                1
            ] <= image.height:
                width, height = map(int, sides)
                break
        left, top = random.randint(0, image.width - width), random.randint(0, image.height - height)
        image = image.resize((224, 224), Image.BILINEAR, (left, top, left + width, top + height))
        image = image.transpose(Image.FLIP_LEFT_RIGHT) if random.random() < 0.5 else image
        return (
            torch.from_numpy(np.array(image)).permute(2, 0, 1).contiguous().float().sub_(TENSOR_MEAN).div_(TENSOR_STD)
        )


class Crops:
    def __init__(self, images):
        self.images = torch.from_numpy(images)

    def __len__(self):
        return len(self.images)

    def __getitem__(self, index):
        top, left = random.randint(0, 8), random.randint(0, 8)
        image = torch.nn.functional.pad(self.images[index], (4, 4, 4, 4))[:, top : top + 32, left : left + 32]
        return (image.flip(2) if random.random() < 0.5 else image).float().sub_(TENSOR_MEAN).div_(TENSOR_STD), 0


def loaders(dataset, size):
    torch.set_num_threads(1)
    made = {
        n: DataLoader(dataset, size, True, num_workers=n, persistent_workers=n > 0) for n in (0, cores(), cores() + 1)
    }
    return {f"DataLoader {workers}": partial(drain, loader) for workers, loader in made.items()}


def dali(files, *, fused):
    """Fused, it decodes only the crop. With no prefetching, it does no work outside its own turn."""

    @pipeline_def(
        batch_size=COUNT // 4,
        num_threads=cores(),
        device_id=None,
        prefetch_queue_depth=1,
        exec_pipelined=False,
        exec_async=False,
    )
    def graph():
        encoded, _ = fn.readers.file(files=files, random_shuffle=True)
        shape = {"random_area": [0.08, 1], "random_aspect_ratio": [3 / 4, 4 / 3]}
        if fused:
            images = fn.resize(fn.decoders.image_random_crop(encoded, device="cpu", **shape), size=[224, 224])
        else:
            images = fn.random_resized_crop(fn.decoders.image(encoded, device="cpu"), size=[224, 224], **shape)
        return fn.crop_mirror_normalize(images, mean=MEAN, std=STD, mirror=fn.random.coin_flip(), dtype=types.FLOAT)

    pipeline = graph()
    pipeline.build()
    return lambda: [pipeline.run() and None for _ in range(4)]


def run():
    warnings.filterwarnings("ignore", "This DataLoader will create")
    folder = Path(os.environ.get("JPEGS", Path(__file__).parents[2] / "shared/data/coco/images/train2017"))
    if not (found := sorted(map(str, folder.glob("*.jpg")))):
        sys.exit("Set JPEGS to a folder of photographs.")
    files = [found[index % len(found)] for index in range(COUNT)]
    chain = {"features": [RandomResizedCrop(224), Flip(), Normalize(MEAN, STD)]}
    with tempfile.TemporaryDirectory() as scratch:
        (listed := Path(scratch, "files.txt")).write_text("\n".join(files))
        budgets = {"first sweep": 0, "cached": 1 << 30}
        ours = {
            name: DataReader(sources.images(listed, cache_bytes=n), SIZE, transforms=chain)
            for name, n in budgets.items()
        }
    peers = {
        **loaders(Photographs(files), SIZE),
        **{f"DALI {fused}": dali(files, fused=fused) for fused in (True, False)},
    }
    times = race({**{name: partial(drain, reader) for name, reader in ours.items()}, **peers}, rounds=3)
    met = True
    for name, peer, target in [("first sweep", "DataLoader", 1.5), ("first sweep", "DALI", 1.1), ("cached", "DALI", 3)]:
        met &= ratio_row(
            f"Augmented JPEGs, {name}", COUNT, "rows", times[name], peer, times[fastest(times, peer)], target
        )
    images = np.random.default_rng(0).integers(0, 256, (20_000, 3, 32, 32), np.uint8)
    source = sources.arrays(features=images, labels=np.zeros(len(images), np.int64))
    reader = DataReader(source, 128, transforms={"features": [PaddedCrop(4), Flip(), Normalize(MEAN, STD)]})
    times = race({"ours": partial(drain, reader), **loaders(Crops(images), 128)}, rounds=3)
    mine = "3 x 32 x 32 in memory: crop, flip, normalise", len(images), "rows", times["ours"]
    return ratio_row(*mine, "DataLoader", times[fastest(times, "DataLoader")], 20) and met
