"""Reading back what a gallery holds of one file."""

from dataclasses import dataclass

import numpy as np

from dico_edge.base.times import iso
from dico_edge.gallery.store import Gallery
from dico_edge.imaging.pictures import from_jpeg


@dataclass
class Stored:
    camera: str
    time: str | None
    boxes: list  # Where each sighting begins.
    crops: list  # The best of each.


def stored(gallery_path, path):
    with Gallery(gallery_path) as gallery:
        (source,) = gallery.sources.at(path)
        seen = [each for each in gallery.sightings if each.source.id == source.id]
        crops = [from_jpeg(gallery.sightings.pictures(each.id).crops[0]) for each in seen]
    return Stored(
        source.camera, iso(source.recorded, source.zone), [np.array(each.path[0][1:]) for each in seen], crops
    )


def colour_at(crop, down):
    """The colour in the middle of a crop's row, which is that far down it."""
    return crop[round(down * len(crop)), crop.shape[1] // 2].tolist()
