import numpy as np
import pytest
from PIL import Image


@pytest.fixture
def picture(tmp_path):
    """Saves pixels, or noise of some size, under a name."""

    def save(name, pixels=(6, 8), **options):
        if isinstance(pixels, tuple):
            pixels = np.random.default_rng(list(name.encode())).integers(0, 256, (*pixels, 3), np.uint8)
        (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (Image.fromarray(pixels) if isinstance(pixels, np.ndarray) else pixels).save(path, **options)
        return pixels

    return save
