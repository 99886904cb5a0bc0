"""Image files, decoded as they are needed."""

from reader.sources.pictures.box_files import boxes
from reader.sources.pictures.tasks import compared, images, masks, super_resolution, tagged

__all__ = ["boxes", "compared", "images", "masks", "super_resolution", "tagged"]
