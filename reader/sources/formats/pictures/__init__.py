"""Image files, decoded as they are needed."""

from reader.sources.formats.pictures.box_files import boxes
from reader.sources.formats.pictures.tasks import compared, images, masks, super_resolution, tagged

__all__ = ["boxes", "compared", "images", "masks", "super_resolution", "tagged"]
