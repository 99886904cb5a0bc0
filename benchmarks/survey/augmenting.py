"""Image transforms, beside a loop over OpenCV or NumPy that does the like for each picture."""

import random

import cv2
import numpy as np
from PIL import Image

from benchmarks.survey.cases import RANDOM, both_styles, case, loop, rows
from reader import (
    CenterCrop,
    DarknetCrop,
    Flip,
    Jitter,
    OneHotBoxes,
    PaddedCrop,
    RandomCrop,
    RandomResizedCrop,
    Recolor,
    RegionGrid,
    Resize,
    sources,
)

SIDE, COUNTS = 96, (5_003, 200)


def random_crop(image, side=64):
    top, left = (random.randint(0, length - side) for length in image.shape[:2])
    return image[top : top + side, left : left + side]


def resized_crop(image):
    return cv2.resize(random_crop(image, int(SIDE * random.uniform(0.08, 1) ** 0.5)), (64, 64))


def padded_crop(image):
    image = random_crop(cv2.copyMakeBorder(image, 8, 8, 8, 8, cv2.BORDER_CONSTANT), SIDE)
    return cv2.flip(image, 1) if random.random() < 0.5 else image


def turned(image):
    matrix = cv2.getRotationMatrix2D((48, 48), random.uniform(-10, 10), random.uniform(64, 128) / SIDE)
    return cv2.warpAffine(image, matrix, (64, 64), borderMode=cv2.BORDER_REPLICATE)


def jittered(image, side=64):
    left, top, right, bottom = (random.uniform(-0.2, 0.2) * length for length in image.shape[1::-1] * 2)
    across, down = (image.shape[1] - left - right) / side, (image.shape[0] - top - bottom) / side
    matrix, flags = np.array([[across, 0, left], [0, down, top]]), cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(image, matrix, (side, side), flags=flags, borderMode=cv2.BORDER_REPLICATE)


def recoloured(image):
    """As YOLO's loaders do, through tables."""
    levels, gains = np.arange(256), RANDOM.uniform(0.7, 1.5, 2)
    tables = np.stack([(levels + random.randint(0, 18)) % 180, *np.minimum(levels * gains[:, None], 255)], 1)
    hsv = cv2.LUT(cv2.cvtColor(image, cv2.COLOR_RGB2HSV), tables.astype(np.uint8)[None])
    return cv2.cvtColor(hsv, cv2.COLOR_HSV2RGB)


ON_ARRAYS = {
    "`Resize`, shrinking": ([Resize(64)], lambda image: cv2.resize(image, (64, 64), interpolation=cv2.INTER_AREA)),
    "`Resize`, enlarging": ([Resize(160)], lambda image: cv2.resize(image, (160, 160))),
    "`CenterCrop`": ([CenterCrop(64)], lambda image: image[16:80, 16:80]),
    "`RandomCrop`": ([RandomCrop(64)], random_crop),
    "`PaddedCrop` and `Flip`": ([PaddedCrop(8), Flip()], padded_crop),
    "`Flip`, vertical": ([Flip(vertical=True)], lambda image: image[::-1] if random.random() < 0.5 else image),
    "`RandomResizedCrop`": ([RandomResizedCrop(64)], resized_crop),
    "`DarknetCrop`": ([DarknetCrop(64, angle=10)], turned),
    "`Jitter`": ([Jitter(64)], jittered),
    "`Recolor`": ([Recolor(0.1, 1.5, 1.5)], recoloured),
}


def on_arrays(count, _, chain, by_hand, last):
    """The peer always has its channels last, which suits OpenCV."""
    x, y = rows(count, (SIDE, SIDE, 3), np.uint8)
    source = sources.arrays(features=x if last else x.transpose(0, 3, 1, 2).copy(), labels=y)
    take = loop(count, lambda ids: (np.array([by_hand(x[i]) for i in ids.tolist()]), y.take(ids)))
    return both_styles(source, transforms={"features": chain}), {"OpenCV loop": take}


for name, (chain, by_hand) in ON_ARRAYS.items():
    for layout in ("NHWC", "NCHW"):
        case(f"{name}, {layout}", *COUNTS, chain=chain, by_hand=by_hand, last=layout == "NHWC")(on_arrays)


def write_pictures(folder, count, side, suffix):
    """Smooth, so that they pack as photographs do."""
    folder.mkdir()
    paths = [str(folder / f"{index}{suffix}") for index in range(count)]
    for path in paths:
        Image.fromarray(rows(1, (side // 8, side // 8, 3), np.uint8)[0][0]).resize((side, side)).save(path)
    return paths


@case("PNG files of 32 x 32", 3_001, 100, side=32, suffix=".png")
@case("JPEG files of 64 x 64", 3_001, 100, side=64, suffix=".jpg")
def small_files(count, folder, side, suffix):
    paths = write_pictures(folder / "images", count, side, suffix)
    readers = {"OpenCV": cv2.imread, "Pillow": lambda path: np.asarray(Image.open(path).convert("RGB"))}
    peers = {
        f"{name} loop": loop(count, lambda ids, read=read: np.array([read(paths[i]) for i in ids.tolist()]))
        for name, read in readers.items()
    }
    return both_styles(sources.images(folder / "images")), peers


@case("Boxes on JPEGs, `RegionGrid`", 601, 50, target=RegionGrid(7, 3, crowded="first"))
@case("Boxes on JPEGs, `OneHotBoxes`", 601, 50, target=OneHotBoxes(3))
def boxes(count, folder, target):
    """The peer is spared moving the boxes."""
    paths = write_pictures(folder / "images", count, 416, ".jpg")
    for path in paths:
        np.savetxt(path[:-3] + "txt", np.c_[RANDOM.integers(0, 3, 7), RANDOM.uniform(0.2, 0.4, (7, 4))], "%g")
    chain = {"features": [Jitter(320), Recolor(0.1, 1.5, 1.5)], "boxes": target}
    take = loop(count, lambda ids: np.array([recoloured(jittered(cv2.imread(paths[i]), 320)) for i in ids]), 16)
    return both_styles(sources.boxes(folder / "images"), 16, transforms=chain), {"OpenCV loop": take}


@case("JPEGs with PNG masks", 601, 50)
def masks(count, folder):
    paths = write_pictures(folder / "images", count, 320, ".jpg")
    (folder / "masks").mkdir()
    for index, path in enumerate(paths):
        cv2.imwrite(f"{folder}/masks/{index}.png", cv2.imread(path, cv2.IMREAD_GRAYSCALE) // 64)

    def pair(index):
        top, left = random.randint(0, 64), random.randint(0, 64)
        files = cv2.imread(paths[index]), cv2.imread(f"{folder}/masks/{index}.png", cv2.IMREAD_GRAYSCALE)
        return [picture[top : top + 256, left : left + 256] for picture in files]

    take = loop(count, lambda ids: list(map(np.array, zip(*map(pair, ids.tolist())))), 16)
    ours = both_styles(sources.masks(folder / "images", folder / "masks"), 16, transforms={"features": RandomCrop(256)})
    return ours, {"OpenCV loop": take}
