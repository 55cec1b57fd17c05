"""A made-up site whose true people are known. Each camera has a strong cast, and each view a pose and some noise."""

from collections import Counter
from dataclasses import replace
from itertools import combinations

import numpy as np

import dico_edge
from dico_edge.footage.metadata.labels import SourceLabels
from dico_edge.gallery.records import Batch, Origin, Record
from dico_edge.gallery.store import Gallery
from dico_edge.imaging.pictures import to_jpeg
from dico_edge.linking.descriptors import part_descriptors
from dico_edge.scoring.score import Embeddings, unit
from tests.support.needs import FORMAT_2
from tests.support.scenes import NOON

CAMERAS = ("gate", "yard", "hall", "shed")
_SHADE = 8  # Between the colours that stand for numbers, so that JPEG cannot confuse them.
_CROP = to_jpeg(np.zeros((8, 8, 3), np.uint8))


def _drawn_from(*seed, shape=(7, 32)):
    return np.random.default_rng(seed).standard_normal(shape)


def _as_embedding(values):
    return Embeddings(unit(values[None, 0]), np.ones((1, 4, 2, 16), np.float32), parts=unit(values[None, 1:]))


def ideal_view(person):
    return _as_embedding(_drawn_from(0, person))


def view_of(person, camera, number, *, plain=False):
    """With `plain`, there is nothing to learn: no cast and no pose."""
    pose = np.tensordot(_drawn_from(1, person, camera, number, shape=4), _drawn_from(2, shape=(4, 7, 32)), 1)
    nuisance = 0 if plain else 0.8 * _drawn_from(3, camera) + 0.3 * pose
    noise = 0.5 * _drawn_from(4, person, camera) + 0.2 * _drawn_from(5, person, camera, number)
    return _as_embedding(_drawn_from(0, person) + nuisance + noise)


class SiteModel(dico_edge.Model):
    """The tiny model with part slots, except that a crop's colour says whom it shows, where, and in which pose."""

    veto = None

    def __init__(self):
        super().__init__(FORMAT_2 / "bundle", "cpu", "fp32")

    def encode_crops(self, crops):
        shades = (np.median(crop, axis=(0, 1)).astype(int) // _SHADE for crop in crops)
        return Embeddings.join([view_of(16 * high + low, *divmod(rest, 4)) for high, low, rest in shades])


def picture_of(person, camera, number=0):
    """Its main colour holds the numbers. Without two stripes it would be taken for tinted grey footage."""
    colour = _SHADE * np.array([*divmod(person, 16), 4 * CAMERAS.index(camera) + number]) + _SHADE // 2
    picture = np.full((96, 40, 3), colour, np.uint8)
    picture[40:52], picture[52:64] = (20, 200, 20), (200, 20, 20)
    return picture


def feed(fed, camera, people, began=NOON):
    """Two at a time. The left one of each pair comes first in `people`."""
    for turn in range(len(people) // 2):
        for second, number in enumerate((0, 0, 1, 2, 2)):
            frame, boxes = np.zeros((128, 320, 3), np.uint8), []
            for side, person in enumerate(people[2 * turn : 2 * turn + 2]):
                left = 20 + 160 * side + 16 * second
                frame[:, 160 * side : 160 * side + 160] = np.pad(
                    picture_of(person, camera, number), ((16, 16), (0, 120), (0, 0)), "edge"
                )
                boxes.append([left, 16, left + 40, 112])
            fed.add(frame, began + 20 * turn + second, boxes=boxes, ids=[2 * turn, 2 * turn + 1])


def commit(gallery, model, camera, people, began=NOON, *, tag="", views=True, plain=False, together=2, grey=False):
    """Store some people's walks past one camera, with no footage. Each sighting's id is like "7@gate"."""
    records = []
    for place, person in enumerate(people):
        seen = Embeddings.join([view_of(person, CAMERAS.index(camera), number, plain=plain) for number in range(3)])
        left, begins = 0.1 + 0.5 * (place % together), 20.0 * (place // together)
        path = [[begins + step, left + 0.1 * step, 0.2, left + 0.1 * step + 0.1, 0.8] for step in (0, 2)]
        descriptors = part_descriptors(model.scorer.scan_rows(seen)) if views else None
        embedding = replace(model.scorer.for_gallery(seen.pooled()), grey=np.array([grey]))
        records.append(Record(f"{person}@{camera}{tag}", path, path[0], b"", [_CROP], embedding, False, descriptors))
    name, labels = f"{camera}{tag}{began}", SourceLabels(camera, "flag", began, "flag", "UTC")
    return gallery.sources.commit(Origin(name, f"/{name}.mp4", 1, {}), labels, Batch("video", records, 900.0, True))


def shuffled(count, camera):
    return np.random.default_rng(CAMERAS.index(camera)).permutation(count).tolist()


def write_site(path, model, people=40, began=NOON, **options):
    """Three cameras that each see everybody, all at the same time. Nothing is learned yet."""
    with Gallery.for_indexing(path, model.bundle) as gallery:
        for camera in CAMERAS[:3]:
            commit(gallery, model, camera, shuffled(people, camera), began, **options)
    return path


def person_in(sighting):
    return int(sighting.partition("@")[0])


def joined_pairs(people, identity=person_in):
    """Of what `galleries.people` gives: how many pairs that are one person are right, and how many wrong."""
    pairs = Counter(identity(first) == identity(second) for each in people for first, second in combinations(each, 2))
    return pairs[True], pairs[False]
