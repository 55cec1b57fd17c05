"""Holding a gallery to the expected.tsv that comes with the awkward files."""

import csv
import os

import numpy as np

from dico_edge.gallery.store import Gallery
from dico_edge.imaging.boxes import box_at, iou
from dico_edge.imaging.pictures import from_jpeg

CAUSES = ("no video stream", "MP4 has no index", "too small", "empty file", "macOS metadata", "not a video or image")
CAUSES += ("system folder", "ends early", "no colour", "went backwards", "estimated", "rate unknown", "damaged frames")
CAUSES += ("undecodable",)
# For files that lack part of the clean clip: the moments that must be indexed, and how much earlier they fall.
MOMENTS = (0.4, 1.4, 2.4)
PARTS = {"truncated": ((0.4,), 0), "bad_block": ((0.4, 2.4), 0), "recording_gap": ((0.4, 2.4), 0)}
PARTS |= {"starts_mid_gop": ((1.4, 2.4), 1.0), "raw_no_rate": ((0.0,), 0)}


def _seen(gallery, path):
    found = [seen for seen in gallery.sightings if seen.source.path == str(path)]
    return [(np.array(seen.path), from_jpeg(gallery.sightings.pictures(seen.id).frame)) for seen in found]


def _boxes(seen, time):
    return np.array([box_at(path, time) for path, _ in seen if path[0, 0] - 0.2 <= time <= path[-1, 0] + 0.2]).reshape(
        -1, 4
    )


def faults(folder, gallery_path, report):
    results, found = {result.source: result for result in report.files}, []
    with Gallery(gallery_path) as gallery, (folder / "expected.tsv").open(encoding="utf-8") as table:
        for row in csv.DictReader(table, delimiter="\t"):
            path = folder / row["file"].replace("\\xe9", os.fsdecode(b"\xe9"))
            result = results[str(path)]
            outcome = "skipped" if result.status == "skipped" else "warning" if result.warnings else "same"
            said = " ".join(result.warnings)
            if outcome != row["result"] or any(cause not in said for cause in CAUSES if cause in row["detail"]):
                found.append(f"{row['file']}: {outcome} ({said}), not {row['result']} ({row['detail']})")
            elif outcome != "skipped":
                found += [f"{row['file']}: {fault}" for fault in _differences(gallery, folder, path, outcome)]
    return found


def _differences(gallery, folder, path, outcome):
    is_still = path.suffix.lower() in (".jpg", ".png")
    clean, seen = _seen(gallery, folder / ("image/clean.png" if is_still else "video/clean.mp4")), _seen(gallery, path)
    assert clean
    if path.name == "truncated.jpg":
        return
    moments, earlier = next((part for name, part in PARTS.items() if path.name.startswith(name)), (MOMENTS, 0))
    for time in (0.0,) if is_still else moments:
        wanted, boxes = _boxes(clean, time), _boxes(seen, time - earlier)
        if len(wanted) != len(boxes) or not (iou(wanted, boxes).max(axis=1, initial=0) > 0.5).all():
            yield f"other people at {time} s"
    if path.name == "recording_gap.mkv" and len(_boxes(seen, 1.5)):
        yield "somebody is reported inside the gap"
    if outcome == "same" and seen:
        # Beside the strip that alpha.png makes transparent, in which no magenta may show.
        colours = [
            np.median([f[:, f.shape[1] // 16 :].mean(axis=(0, 1)) for _, f in side], axis=0) for side in (clean, seen)
        ]
        if np.abs(colours[0] - colours[1]).max() > 3:
            yield f"other colours: {colours[1].round()}, not {colours[0].round()}"
        if any((np.abs(frame[:, 2].astype(int) - (255, 0, 255)).max(axis=1) < 60).any() for _, frame in seen):
            yield "magenta shows"
