"""Index vtest.avi, and score what was stored against the true tracks of PETS 2009 S2.L1.

python -m benchmarks.tracking BUNDLE vtest.avi PETS2009-S2L1.xml FOLDER

For each form, FOLDER gets the footage, the gallery, and a picture of every stored crop.
"""

import shutil
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Protocol

import cv2
import numpy as np
import typer

import dico_edge
from benchmarks.measuring import seconds
from benchmarks.pets import CANVASES, Form, Truth, read_truth
from dico_edge.gallery.store import Gallery
from dico_edge.imaging.boxes import box_at, iou
from dico_edge.imaging.pictures import from_jpeg
from dico_edge.imaging.resizing import resize

ON_SOMEBODY, COVERS, WHOLE_CROP = 0.3, 0.5, 0.6  # Overlaps.
TILE, TILES_ACROSS = (150, 64), 7


class Footage(Protocol):
    """How some files' frames and boxes map to those of their true tracks."""

    @property
    def rate(self) -> int: ...

    def files(self) -> dict[str, range]: ...

    def in_pixels(self, boxes: np.ndarray) -> np.ndarray: ...

    def is_one_person(self, first: int, second: int) -> bool: ...


@dataclass
class Stored:
    person: str
    boxes: dict[int, np.ndarray]  # By frame, in the truth's pixels.
    view: tuple[int, np.ndarray]
    crops: list[bytes]
    on: Counter = field(default_factory=Counter)  # How many frames it lies on each true track.
    is_mixed: bool = False  # Whether it is on a second person, and clear of its own, for a second in all.

    @property
    def is_junk(self) -> bool:
        return self.on.total() < len(self.boxes) / 2

    @property
    def track(self) -> int:
        return self.on.most_common(1)[0][0]

    def crop_overlap(self, truth: Truth) -> float:
        frame, box = self.view
        return float(_overlaps(truth[frame], box[None]).max(initial=0))

    def compare_with(self, truth: Truth, footage: Footage) -> None:
        for frame, box in self.boxes.items():
            overlaps = _overlaps(truth[frame], box)[:, 0]
            if overlaps.max(initial=0) >= ON_SOMEBODY:
                self.on[list(truth[frame])[overlaps.argmax()]] += 1
        elsewhere = [
            frame
            for frame, box in self.boxes.items()
            if _overlaps(truth[frame], box[None]).max(initial=0) >= COVERS
            and not any(
                footage.is_one_person(track, self.track) and iou(true[None], box[None]) >= ON_SOMEBODY
                for track, true in truth[frame].items()
            )
        ]
        self.is_mixed = len(elsewhere) >= footage.rate


def _overlaps(true: dict[int, np.ndarray], boxes: np.ndarray) -> np.ndarray:
    return iou(np.reshape(list(true.values()), (-1, 4)), boxes.reshape(-1, 4))


def read_gallery(gallery: Path, footage: Footage, truth: Truth) -> list[Stored]:
    stored, files, rate = [], footage.files(), footage.rate
    with Gallery(gallery) as opened:
        for seen in opened.sightings:
            frames, path = files[Path(seen.source.path).name], np.array(seen.path)
            numbers = range(round(seen.start * rate), round(seen.end * rate) + 1)
            boxes = {frames[number]: footage.in_pixels(box_at(path, number / rate)) for number in numbers}
            view = frames[round(seen.view[0] * rate)], footage.in_pixels(np.array(seen.view[1:]))
            stored.append(Stored(seen.person, boxes, view, opened.sightings.pictures(seen.id).crops))
            stored[-1].compare_with(truth, footage)
    return sorted(stored, key=lambda each: min(each.boxes))


def covered(stored: list[Stored], form: Form, truth: Truth) -> float:
    """The share of the true boxes that a path lies on. No path counts for two."""
    count = 0
    for frame in form.frames:
        overlaps = _overlaps(truth[frame], np.array([each.boxes[frame] for each in stored if frame in each.boxes]))
        while overlaps.max(initial=0) >= COVERS:
            row, column = np.unravel_index(overlaps.argmax(), overlaps.shape)
            overlaps[row], overlaps[:, column] = 0, 0
            count += 1
    return count / sum(len(truth[frame]) for frame in form.frames)


def report(stored: list[Stored], form: Form, truth: Truth) -> str:
    tracks = {track for frame in form.frames for track in truth[frame]}
    real = [each for each in stored if not each.is_junk]
    rows, people = defaultdict(set), defaultdict(list)
    for each in real:
        rows[each.track].add(each.person)
        people[each.person].append(each.track)
    joins = [pair for route in people.values() for pair in pairwise(route)]
    figures = {
        "sightings": len(stored),
        "true tracks found": f"{len(rows)}/{len(tracks)}",
        "true boxes covered": f"{covered(stored, form, truth):.1%}",
        "junk": len(stored) - len(real),
        "crops at 0.6": f"{np.mean([each.crop_overlap(truth) >= WHOLE_CROP for each in stored]):.0%}",
        "mixed": sum(each.is_mixed for each in real),
        "rows a track": f"{np.mean([len(each) for each in rows.values()]):.2f}",
        "wrong joins": f"{sum(not form.is_one_person(*pair) for pair in joins)}/{len(joins)}",
    }
    return ", ".join(f"{name} {value}" for name, value in figures.items())


def draw_crops(stored: list[Stored], truth: Truth, picture: Path) -> None:
    """Each sighting's crops, under its row, its true track and its best crop's overlap."""
    rows = {person: number for number, person in enumerate(dict.fromkeys(each.person for each in stored))}
    height, width = TILE[0] + 18, 3 * TILE[1] + 10
    page = np.full((-(-len(stored) // TILES_ACROSS) * height, TILES_ACROSS * width, 3), 255, np.uint8)
    for place, each in enumerate(sorted(stored, key=lambda each: rows[each.person])):
        top, left = place // TILES_ACROSS * height, place % TILES_ACROSS * width
        crops = np.hstack([resize(from_jpeg(crop), *TILE) for crop in each.crops])
        page[top + 18 : top + height, left : left + crops.shape[1]] = crops
        whose = "junk" if each.is_junk else f"T{each.track}{' mixed' * each.is_mixed}"
        label = f"{rows[each.person]} {whose} {min(each.boxes)}-{max(each.boxes)} {each.crop_overlap(truth):.2f}"
        cv2.putText(page, label, (left, top + 14), cv2.FONT_HERSHEY_SIMPLEX, 0.42, (0, 0, 0), 1, cv2.LINE_AA)
    cv2.imwrite(str(picture), page[..., ::-1])


def main(
    bundle: Path,
    video: Path,
    annotations: Path,
    folder: Path,
    form: Annotated[list[str] | None, typer.Option(help=f"Some of: {', '.join(CANVASES)}.")] = None,
    part: Annotated[str, typer.Option(help="first, second or all. Tune on the second half.")] = "first",
) -> None:
    truth = read_truth(annotations)
    for each in (Form(name, part) for name in form or CANVASES):
        footage = folder / f"{each.name}-{part}"
        gallery = footage.with_suffix(".gallery")
        each.write(video, footage)
        shutil.rmtree(gallery, ignore_errors=True)
        taken = seconds(partial(dico_edge.index, footage, gallery, model=bundle))
        stored = read_gallery(gallery, each, truth)
        print(f"{each.name}: {report(stored, each, truth)}, {taken:.0f} s", flush=True)
        draw_crops(stored, truth, footage.with_suffix(".png"))


if __name__ == "__main__":
    typer.run(main)
