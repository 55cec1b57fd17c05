"""Score a gallery of vtest.avi against the true tracks of PETS 2009 S2.L1, and draw its paths on the video.

python -m benchmarks.tracking GALLERY vtest.avi PETS2009-S2L1.xml PICTURE.png [--baseline]
"""

from collections import Counter
from pathlib import Path
from xml.etree import ElementTree

import cv2
import numpy as np
import typer

from benchmarks.measuring import paths_in
from benchmarks.plain import Plain, sampled
from dico_edge.imaging.boxes import box_at, iou

RATE, SIZE, LEAST_OVERLAP = 10, np.array([768, 576] * 2), 0.5


def true_boxes(annotations: Path) -> dict[int, dict[str, np.ndarray]]:
    def corners(box: ElementTree.Element) -> np.ndarray:
        x, y, width, height = (float(box.attrib[name]) for name in ("xc", "yc", "w", "h"))
        return np.array([x - width / 2, y - height / 2, x + width / 2, y + height / 2]) / SIZE

    frames = ElementTree.parse(annotations).iter("frame")
    return {
        int(frame.attrib["number"]): {each.attrib["id"]: corners(each[0]) for each in frame.iter("object")}
        for frame in frames
    }


def matches(truth: dict[str, np.ndarray], boxes: np.ndarray) -> list[tuple[str, int]]:
    overlaps, pairs = iou(np.reshape(list(truth.values()), (-1, 4)), boxes.reshape(-1, 4)), []
    while overlaps.max(initial=0) >= LEAST_OVERLAP:
        person, box = np.unravel_index(overlaps.argmax(), overlaps.shape)
        overlaps[person], overlaps[:, box] = 0, 0
        pairs.append((list(truth)[person], int(box)))
    return pairs


def drawn(pixels: np.ndarray, paths: dict[int, np.ndarray], time: float) -> np.ndarray:
    for number, path in paths.items():
        colour = np.random.default_rng(number).integers(60, 256, 3).tolist()
        past = path[path[:, 0] <= time, 1:] * SIZE
        feet = np.stack([(past[:, 0] + past[:, 2]) / 2, past[:, 3]], axis=1).astype(np.int32)
        left, top, right, bottom = (box_at(path, time) * SIZE).astype(int).tolist()
        cv2.polylines(pixels, [feet], False, colour, 2)
        cv2.rectangle(pixels, (left, top), (right, bottom), colour, 2)
        cv2.putText(pixels, str(number), (left, top - 4), cv2.FONT_HERSHEY_SIMPLEX, 0.7, colour, 2)
    return pixels


def main(gallery: Path, video: Path, annotations: Path, picture: Path, baseline: bool = False) -> None:
    paths, truth = [path for _, path in paths_in(gallery)], true_boxes(annotations)
    plain, tiles = Plain() if baseline else None, []
    people: list[Counter] = [Counter() for _ in paths]
    total = by_baseline = 0
    for step, (time, pixels) in enumerate(sampled(video)):
        live = {number: path for number, path in enumerate(paths) if path[0, 0] - 0.01 <= time <= path[-1, 0] + 0.01}
        here = truth[round(time * RATE)]
        total += len(here)
        for person, box in matches(here, np.array([box_at(path, time) for path in live.values()])):
            people[list(live)[box]][person] += 1
        by_baseline += len(matches(here, plain.people(pixels))) if plain else 0
        if step % 26 == 20:
            tiles.append(drawn(pixels, live, time))
    covered, own = sum(each.total() for each in people), sum(max(each.values(), default=0) for each in people)
    print(f"{len(paths)} sightings cover {covered / total:.1%} of {total} true boxes.")
    print(f"{own / covered:.1%} of those belong to their sighting's main person.")
    if plain:
        print(f"The plain pipeline finds {by_baseline / total:.1%}.")
    cv2.imwrite(str(picture), np.vstack([np.hstack(tiles[start : start + 3]) for start in (0, 3, 6)])[..., ::-1])


if __name__ == "__main__":
    typer.run(main)
