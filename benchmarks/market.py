"""Market-1501 and WARD as a site: their pictures as tracks, fed to a gallery through `Feed`.

Both sets are crops of labelled people. All the pictures of one person on one camera make one track, of which three
views are shown. Each camera sees two strangers at a time, all on one day. Neither set is part of this repository.
"""

import hashlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import numpy as np
import scipy.io

import dico_edge
from dico_edge.gallery.store import Gallery
from dico_edge.imaging.pictures import read_picture
from dico_edge.imaging.resizing import resize
from dico_edge.scoring.score import Embeddings

MORNING = datetime.fromisoformat("2026-03-10T08:00:00+00:00").timestamp()
DAY_SECONDS = 8 * 3600
VIEWS = 3
FRAME_SHAPE = (360, 640, 3)
_LANE_WIDTH, _STEP, _TOP = 320, 24, 40  # In pixels. Each of the two walkers has half of the frame.
_WIDEST = 150  # A few of WARD's pictures would not fit a lane.
_SHOWN = (0, 0, 1, 2, 2)  # The view in each second of a walk. The tracker marks down a walk's first and last frames.
_MARGINS = np.array([0.08, 0.06, 0.08, 0.02])  # What a crop adds to its box, as in footage/track/crops.py.


@dataclass(frozen=True)
class Track:
    """One person on one camera."""

    identity: int
    camera: int
    pictures: tuple[Path, ...]


@dataclass(frozen=True)
class Walk:
    """When and where a track is shown."""

    track: Track
    begins: float  # A Unix time.
    lane: int  # 0 for the left half of the frame, and 1 for the right.


def _tracks(pictures: dict[tuple[int, int], list[Path]], people: int | None) -> list[Track]:
    kept = sorted({identity for identity, _ in pictures})[:people]
    tracks = []
    for (identity, camera), paths in sorted(pictures.items()):
        if identity in kept:
            spread = np.unique(np.linspace(0, len(paths) - 1, VIEWS).round().astype(int))
            tracks.append(Track(identity, camera, tuple(paths[each] for each in spread)))
    return tracks


def market_tracks(folder: Path, people: int | None = 200) -> list[Track]:
    """The first identities of bounding_box_train or bounding_box_test, without the junk that is numbered -1 and 0."""
    pictures = defaultdict(list)
    for path in sorted(folder.glob("*.jpg")):
        identity, place = path.name.split("_")[:2]
        if int(identity) > 0:
            pictures[int(identity), int(place[1])].append(path)
    return _tracks(pictures, people)


def ward_tracks(folder: Path, people: int | None = None) -> list[Track]:
    pictures = defaultdict(list)
    for path in sorted(folder.glob("*.png")):
        pictures[int(path.name[:4]), int(path.name[4:8])].append(path)
    return _tracks(pictures, people)


def market_attributes(file: Path, split: str) -> dict[int, dict[str, int]]:
    """Each identity's 27 labels in market_attribute.mat, for "train" or "test". Mostly 1 is no and 2 is yes."""
    columns = scipy.io.loadmat(file, simplify_cells=True)["market_attribute"][split]
    identities = columns.pop("image_index")
    return {
        int(each): {name: int(column[row]) for name, column in columns.items()} for row, each in enumerate(identities)
    }


def colour_of(labels: dict[str, int], garment: str) -> str | None:
    """The colour of the "up" or the "down" garment, if it has one of those that were labelled."""
    named = (name.removeprefix(garment) for name, value in labels.items() if name.startswith(garment) and value == 2)
    return next((colour for colour in named if colour), None)


def description_of(labels: dict[str, int]) -> str:
    """A sentence that says what a person's labels say."""
    is_short = labels["down"] == 2
    top = [colour_of(labels, "up"), "short-sleeved top" if labels["up"] == 2 else "long-sleeved top"]
    lower = "skirt" if labels["clothes"] == 1 else "shorts" if is_short else "trousers"
    bottom = ["a" if lower == "skirt" else None, colour_of(labels, "down"), lower]
    worn = [" ".join(filter(None, words)) for words in (["a", *top], bottom)] + ["a hat"] * (labels["hat"] == 2)
    bags = {"backpack": "a backpack", "bag": "a shoulder bag", "handbag": "a handbag"}
    carried = [words for name, words in bags.items() if labels[name] == 2]
    who, hair = ("man", "woman")[labels["gender"] - 1], ("short", "long")[labels["hair"] - 1]
    sentence = f"a {who} with {hair} hair wearing {' and '.join(worn)}"
    return f"{sentence}, carrying {' and '.join(carried)}" if carried else sentence


def timetable(tracks: Sequence[Track], seed: int = 0) -> list[Walk]:
    """Each camera's tracks in a random order, two at a time, spread over the day."""
    random, walks = np.random.default_rng(seed), []
    for camera in sorted({track.camera for track in tracks}):
        own = [track for track in tracks if track.camera == camera]
        apart = 2 * DAY_SECONDS // (len(own) + 1)
        for place, row in enumerate(random.permutation(len(own)).tolist()):
            walks.append(Walk(own[row], MORNING + 7 * camera + apart * (place // 2), place % 2))
    return walks


def _frames(walks: Sequence[Walk]) -> Iterator[tuple[np.ndarray, list[np.ndarray]]]:
    """Each second's frame and boxes. A box is drawn so that its crop is exactly the data set's picture."""
    for second, view in enumerate(_SHOWN):
        frame, boxes = np.full(FRAME_SHAPE, 128, np.uint8), []
        for walk in walks:
            picture = read_picture(walk.track.pictures[min(view, len(walk.track.pictures) - 1)])
            if picture.shape[1] > _WIDEST:
                picture = resize(picture, len(picture), _WIDEST)
            (height, width), left = picture.shape[:2], walk.lane * _LANE_WIDTH + 64 + _STEP * second
            frame[_TOP : _TOP + height, left : left + width] = picture
            size = np.array([width, height]) / (1 + _MARGINS[:2] + _MARGINS[2:])
            corner = np.array([left, _TOP]) + 0.25 + _MARGINS[:2] * size
            boxes.append(np.concatenate([corner, corner + size]))
        yield frame, boxes


def feed(gallery: Path, model: dico_edge.Model, walks: Sequence[Walk]) -> None:
    """Give a gallery some walks, one camera after another."""
    together: dict[int, dict[float, list[Walk]]] = defaultdict(lambda: defaultdict(list))
    for walk in walks:
        together[walk.track.camera][walk.begins].append(walk)
    for camera, groups in together.items():
        with dico_edge.Feed(gallery, str(camera), model=model, fps=1, timezone="UTC") as fed:
            for begins, group in sorted(groups.items()):
                ids = [f"{begins} {walk.lane}" for walk in group]
                for second, (frame, boxes) in enumerate(_frames(group)):
                    fed.add(frame, begins + second, boxes=boxes, ids=ids)


def tracks_by_sighting(gallery: Path, walks: Sequence[Walk]) -> dict[str, Track]:
    """The track that each sighting shows, by the sighting's id. The product may have split a track, or dropped it."""
    shown = {
        (str(walk.track.camera), round(walk.begins) + second, walk.lane): walk.track
        for walk in walks
        for second in range(len(_SHOWN))
    }
    with Gallery(gallery) as opened:
        return {
            seen.id: shown[seen.source.camera, round((seen.source.recorded or 0) + seen.start), seen.path[0][1] > 0.5]
            for seen in opened.sightings
        }


class CachingModel(dico_edge.Model):
    """Keeps each crop's embedding in a folder, by its pixels, so that feeding the same tracks again encodes nothing."""

    def __init__(self, bundle: Path, cache: Path, backend: str = "cpu", precision: str = "int8") -> None:
        super().__init__(bundle, backend, precision)
        self._cache = cache / f"{self.manifest.fingerprint[:16]}-{precision}"
        self._cache.mkdir(parents=True, exist_ok=True)

    def _encode_one(self, crop: np.ndarray) -> Embeddings:
        file = self._cache / f"{hashlib.sha256(crop.tobytes()).hexdigest()[:32]}.npz"
        if not file.exists():
            arrays = {name: array for name, array in vars(super().encode_crops([crop])).items() if array is not None}
            np.savez(file.with_suffix(".new.npz"), **arrays)
            file.with_suffix(".new.npz").replace(file)
        with np.load(file) as stored:
            return Embeddings(**stored)

    def encode_crops(self, crops: Sequence[np.ndarray]) -> Embeddings:
        return Embeddings.join([self._encode_one(crop) for crop in crops])
