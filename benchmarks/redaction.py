"""Whose heads are sharp in redacted clips, by the true boxes of three public sequences.

    python -m benchmarks.redaction BUNDLE MOT15_TRAIN vtest.avi PETS2009-S2L1.xml --work FOLDER

Each sequence is indexed with no flags, and every sighting's clip is planned as an export plans it. The masks that would
be applied are scored by `heads.py`. A clip's subject is the true person in its best view. Where there is none, as for
somebody who was not labelled, every true person counts as a bystander.
"""

import argparse
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import dico_edge
from benchmarks.heads import ClipScore, score_clip
from benchmarks.measuring import ffmpeg
from benchmarks.pets import Truth, read_truth
from dico_edge.gallery.records import Sighting
from dico_edge.gallery.store import Gallery, is_gallery
from dico_edge.imaging import boxes as geometry
from dico_edge.reports import clips
from dico_edge.reports.redaction.redactor import Redactor
from dico_edge.searching.results import unscored_hit

SUBJECT_IOU = 0.3  # The least between the best view's box and the subject's true one.
LABEL_SECONDS = 0.5  # Labels begin once somebody is large enough, so the stored path is tried this near to the view.


@dataclass(frozen=True)
class Labelled:
    name: str
    rate: int
    size: tuple[int, int]
    truth: Truth
    footage: tuple[object, ...]  # FFmpeg's arguments to read it.


@dataclass(frozen=True)
class ScoredClip:
    score: ClipScore
    is_flagged: bool  # Each of its leaks meets a moment in doubt that warns of somebody else.
    seconds: float
    flagged_seconds: float


def mot_sequence(folder: Path, rate: int) -> Labelled:
    truth: Truth = {}
    for frame, person, left, top, width, height, *_ in np.loadtxt(folder / "gt" / "gt.txt", delimiter=","):
        truth.setdefault(int(frame) - 1, {})[int(person)] = np.array([left, top, left + width, top + height]) - 1
    return Labelled(folder.name, rate, (640, 480), truth, ("-framerate", rate, "-i", folder / "img1" / "%06d.jpg"))


def subject_of(seen: Sighting, labelled: Labelled) -> set[int]:
    scale = geometry.twice(labelled.size)
    nearby = sorted(
        (row for row in seen.path if abs(row[0] - seen.view[0]) <= LABEL_SECONDS),
        key=lambda row: abs(row[0] - seen.view[0]),
    )
    for time, *box in (seen.view, *nearby):
        people = labelled.truth.get(round(time * labelled.rate), {})
        true_boxes = np.reshape(list(people.values()), (-1, 4)).clip(0, scale)
        overlaps = geometry.iou(np.array([box]) * scale, true_boxes)[0]
        if overlaps.max(initial=0) >= SUBJECT_IOU:
            return {list(people)[overlaps.argmax()]}
    return set()


def scored_clips(gallery: Gallery, redactor: Redactor, labelled: Labelled) -> Iterator[ScoredClip]:
    rate = labelled.rate
    for seen in gallery.sightings:
        hit = unscored_hit(seen, gallery.path)
        with clips.excerpt_of(gallery, hit, *clips.whole_of(gallery, hit)) as excerpt:
            plan = redactor.plan(gallery, seen, excerpt.frames)
        masks = ((round(time * rate), plan.sharp(time, labelled.size[::-1])) for time in plan.strokes)
        score = score_clip(masks, labelled.truth, subject_of(seen, labelled), rate)
        spans = [(doubt["start"], doubt["end"]) for doubt in plan.doubts if doubt["cause"] != "lost"]
        is_flagged = all(
            any(start < frames.stop / rate and end > frames.start / rate for start, end in spans)
            for _, frames in score.leaks
        )
        yield ScoredClip(score, is_flagged, len(plan.strokes) / rate, sum(end - start for start, end in spans))


def report(name: str, scored: list[ScoredClip]) -> None:
    leaking = [each for each in scored if each.score.leaks]
    clear = sum(each.score.clear for each in scored) / sum(each.score.in_view for each in scored)
    in_doubt = sum(each.flagged_seconds for each in scored) / sum(each.seconds for each in scored)
    print(
        f"{name:<32} {len(leaking):2} of {len(scored):2} clips show a bystander, "
        f"{sum(each.is_flagged for each in leaking)} of those flagged; "
        f"subject's head clear {clear:.1%}; {in_doubt:.0%} of the time flagged",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for name in ("bundle", "mot", "video", "annotations"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--work", type=Path, required=True, help="Keeps the videos and galleries between runs.")
    parser.add_argument("--stored-tracks", action="store_true", help="Score the redaction that has no detector.")
    given = parser.parse_args()
    given.work.mkdir(parents=True, exist_ok=True)
    sequences = [
        mot_sequence(given.mot / "TUD-Campus", 25),
        mot_sequence(given.mot / "ETH-Sunnyday", 14),
        Labelled("PETS-S2L1", 10, (768, 576), read_truth(given.annotations), ("-i", given.video)),
    ]
    everything: list[ScoredClip] = []
    with dico_edge.Model(given.bundle) as model:
        for labelled in sequences:
            video, folder = given.work / f"{labelled.name}.mp4", given.work / labelled.name
            if not is_gallery(folder):
                ffmpeg(*labelled.footage, "-crf", 16, "-preset", "ultrafast", "-pix_fmt", "yuv420p", video)
                dico_edge.index(video, folder, model=given.bundle)
            with Gallery(folder) as gallery:
                scored = list(scored_clips(gallery, Redactor(None if given.stored_tracks else model), labelled))
            report(labelled.name, scored)
            everything += scored
    report("All", everything)


if __name__ == "__main__":
    main()
