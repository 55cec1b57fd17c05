"""Committing made-up sightings with chosen paths and looks, with no footage."""

import random
import zlib
from dataclasses import dataclass
from datetime import datetime

import numpy as np

from dico_edge.footage.metadata.labels import SourceLabels
from dico_edge.gallery.records import Batch, Origin, Record
from dico_edge.gallery.store import Gallery
from dico_edge.imaging.pictures import to_jpeg
from dico_edge.linking.descriptors import DescriptorSpace
from dico_edge.scoring.score import Embeddings, unit
from tests.support import drawn

NOON = datetime.fromisoformat("2026-03-10T12:00:00+00:00").timestamp()
MIDNIGHT = NOON + 12 * 3600


@dataclass
class Seen:
    """Somebody at `places` across the frame at `times`. `blur` is about how far their look is from the outfit's."""

    id: str
    times: tuple
    places: tuple
    outfit: tuple = drawn.RED_BLUE
    blur: float = 0.0
    motionless: bool = False


def at_rest(name, place=0.5, times=(0, 9.7), outfit=drawn.RED_BLUE):
    return Seen(name, times, (place, place), outfit, motionless=True)


class Scene:
    def __init__(self, model, path):
        self.model, self.path = model, path
        self._looks = DescriptorSpace.of(model.bundle)

    def _embedding(self, seen, crop):
        plain = self.model.encode_crops([crop]).pooled()
        noise = np.random.default_rng(zlib.crc32(seen.id.encode()))
        shapes = {name: noise.normal(size=array.shape) for name, array in vars(plain).items() if array is not None}
        look = self._looks.vectors(self.model.scorer.for_gallery(plain))[0]
        for amount in (0, *np.geomspace(1e-3, 10, 120)):
            shaken = {name: unit(getattr(plain, name) + amount * shape) for name, shape in shapes.items()}
            found = self.model.scorer.for_gallery(Embeddings(**shaken))
            if self._looks.difference(look, self._looks.vectors(found)[0]) >= seen.blur - 1e-3:
                return found
        raise AssertionError(f"No look is {seen.blur} away.")

    def record(self, seen):
        crop = drawn.crop_of(seen.outfit, np.random.default_rng(0))
        rows = zip(seen.times, seen.places, strict=True)
        path = [[time, place - 0.06, 0.35, place + 0.06, 0.8] for time, place in rows]
        frame = random.Random(seen.id).randbytes(900)
        return Record(seen.id, path, path[0], frame, [to_jpeg(crop)], self._embedding(seen, crop), seen.motionless)

    def commit(self, name, recorded, *seen, camera="gate", kind="video", zone="UTC", camera_from="flag"):
        """Returns the new keys."""
        labels = SourceLabels(camera, camera_from, recorded, recorded and "flag", zone)
        batch = Batch(kind, list(map(self.record, seen)), 10.0, True)
        with self.opened() as gallery:
            return gallery.sources.commit(Origin(name, f"/{name}.mp4", 1, {}), labels, batch)

    def relabel(self, name, recorded, camera="gate"):
        with self.opened() as gallery:
            gallery.sources.relabel(
                gallery.sources.with_digest(name), SourceLabels(camera, "flag", recorded, "flag", "UTC")
            )

    def opened(self):
        return Gallery.for_indexing(self.path, self.model.bundle)

    def people(self):
        """As in "ab c": the ids of each person, with a space between people."""
        with Gallery(self.path) as gallery:
            found = {}
            for seen in sorted(gallery.sightings, key=lambda seen: seen.id):
                found[seen.person] = found.get(seen.person, "") + seen.id
            return " ".join(found.values())
