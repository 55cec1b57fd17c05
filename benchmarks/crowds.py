"""Index close crowds with this code and with an older checkout, and compare their processor time and their results.

python -m benchmarks.crowds BUNDLE MOT15 FOLDER --older CHECKOUT

MOT15 holds TUD-Campus and ETH-Sunnyday. FOLDER gets the footage, the galleries, and a picture of every stored crop.
`--optimal` adds a run that matches tracks by SciPy's optimal assignment, in place of ours.
"""

import os
import shutil
import subprocess
import sys
from collections import defaultdict
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path
from typing import Annotated

import numpy as np
import typer
from scipy.optimize import linear_sum_assignment

from benchmarks.measuring import environment_of, ffmpeg
from benchmarks.pets import Truth
from benchmarks.tracking import COVERS, Stored, draw_crops, read_gallery
from dico_edge.footage.track.matching import MAX_MATCH_COST
from dico_edge.imaging.boxes import iou

RATES = {"TUD-Campus": 25, "ETH-Sunnyday": 14}
SIZE = (640, 480)
SIZES = {"plain": SIZE, "1080p": (1440, 1080)}
_INDEX = """
import sys, time, dico_edge
if sys.argv[5:]:
    from benchmarks.crowds import optimal_assignment
    from dico_edge.footage.track import tracker
    tracker.greedy_assignment = optimal_assignment
with dico_edge.Model(sys.argv[3], sys.argv[4]) as model:
    backend = [model.load(role).backend.name for role in ("detector", "image")]
    began = time.process_time()
    dico_edge.index(sys.argv[1], sys.argv[2], model=model)
    print(time.process_time() - began, time.process_time(), "+".join(backend))
"""


@dataclass(frozen=True)
class Crowd:
    """One of MOT15's sequences, at one size."""

    folder: Path
    size: str  # One of SIZES.

    @property
    def name(self) -> str:
        return f"{self.folder.name}-{self.size}"

    @property
    def rate(self) -> int:
        return RATES[self.folder.name]

    @property
    def frames(self) -> range:
        return range(1, 1 + len(list((self.folder / "img1").glob("*.jpg"))))

    def files(self) -> dict[str, range]:
        return {f"{self.name}.mp4": self.frames}

    def in_pixels(self, boxes: np.ndarray) -> np.ndarray:
        return boxes * np.tile(SIZE, 2)

    def is_one_person(self, first: int, second: int) -> bool:
        return first == second

    def truth(self) -> Truth:
        truth: Truth = {frame: {} for frame in self.frames}
        for frame, track, left, top, width, height, *_ in np.loadtxt(self.folder / "gt" / "gt.txt", delimiter=","):
            truth[int(frame)][int(track)] = np.clip([left, top, left + width, top + height], 0, np.tile(SIZE, 2))
        return truth

    def write(self, work: Path) -> Path:
        if not (clip := work / f"{self.name}.mp4").exists():
            how = ("-vf", "scale={}:{},setsar=1".format(*SIZES[self.size]), "-pix_fmt", "yuv420p", "-crf", 18)
            ffmpeg("-framerate", self.rate, "-i", self.folder / "img1" / "%06d.jpg", *how, "-preset", "veryfast", clip)
            os.utime(clip, (0, 0))  # A file that was only just written is watched for growth first.
        return clip


def optimal_assignment(costs: np.ndarray) -> dict[int, int]:
    """The least total cost, where a track that is left unmatched costs as much as the worst match."""
    rows, columns = linear_sum_assignment(np.minimum(costs, MAX_MATCH_COST))
    return {
        int(column): int(row) for row, column in zip(rows, columns, strict=True) if costs[row, column] <= MAX_MATCH_COST
    }


def _pictured(sighting: Stored, truth: Truth) -> int | None:
    """The true person whom a sighting's first crop shows."""
    frame, box = sighting.view
    overlaps = {track: iou(true[None], box[None])[0, 0] for track, true in truth[frame].items()}
    return max((track for track in overlaps if overlaps[track] >= COVERS), key=overlaps.__getitem__, default=None)


def _is_double(first: Stored, second: Stored, rate: int) -> bool:
    """Whether two sightings of one true person lie on each other for a second."""
    shared = first.boxes.keys() & second.boxes.keys() if first.track == second.track else ()
    return len([at for at in shared if iou(first.boxes[at][None], second.boxes[at][None]) >= COVERS]) >= rate


def counts(stored: list[Stored], truth: Truth, rate: int) -> dict[str, int]:
    """Only rows that lie on a true box at some time count, since the truth leaves out people who are far away.

    A row is mixed if its sightings are of two people, or if one of them strays onto a second person.
    """
    real, rows = [each for each in stored if each.on], defaultdict(list)
    for each in real:
        rows[each.person].append(each)
    return {
        "people": len({track for boxes in truth.values() for track in boxes}),
        "pictured": len({_pictured(each, truth) for each in stored} - {None}),
        "sightings": len(stored),
        "rows": len(rows),
        "mixed": sum(len({it.track for it in row}) > 1 or any(it.is_mixed for it in row) for row in rows.values()),
        "doubles": sum(_is_double(*pair, rate) for pair in combinations(real, 2)),
    }


def _index(
    clip: Path, gallery: Path, bundle: Path, flags: list[str], checkout: Path | None
) -> tuple[float, float, str]:
    """The processor's seconds once the model is loaded, those of the whole process, and the back ends."""
    shutil.rmtree(gallery, ignore_errors=True)
    command = [sys.executable, "-c", _INDEX, str(clip), str(gallery), str(bundle), *flags]
    printed = subprocess.run(command, env=environment_of(checkout), check=True, stdout=subprocess.PIPE, text=True)
    indexing, whole, backends = printed.stdout.split()
    return float(indexing), float(whole), backends


def main(
    bundle: Path,
    sequences: Path,
    folder: Path,
    older: Annotated[Path, typer.Option(help="A checkout of the release to compare with.")],
    backend: Annotated[list[str] | None, typer.Option(help="This code's back ends. By default auto.")] = None,
    optimal: bool = False,
) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    crowds = [Crowd(sequences / name, size) for size in SIZES for name in RATES]
    runs = {"older": (older, ["auto"])} | {name: (None, [name]) for name in backend or ["auto"]}
    runs |= {"optimal": (None, ["auto", "optimal"])} if optimal else {}
    totals: dict[str, dict[str, float]] = {name: defaultdict(float) for name in runs}
    for checkout, chosen in runs.values():  # What is done once on each machine is not timed.
        _index(crowds[0].write(folder), folder / "warm-up", bundle, chosen, checkout)
    for crowd in crowds:
        truth = crowd.truth()
        for name, (checkout, chosen) in runs.items():
            gallery = folder / f"{crowd.name}-{name}"
            indexing, whole, backends = _index(crowd.write(folder), gallery, bundle, chosen, checkout)
            stored = read_gallery(gallery, crowd, truth)
            draw_crops(stored, truth, gallery.with_suffix(".png"))
            figures = {"seconds": indexing, "with loading": whole} | counts(stored, truth, crowd.rate)
            print(f"{crowd.name}, {name} ({backends}):", *(f"{k} {v:.3g}," for k, v in figures.items()), flush=True)
            for figure, value in figures.items():
                totals[name][figure] += value
    for name, total in totals.items():
        shares = (total[figure] / totals["older"][figure] for figure in ("seconds", "with loading"))
        print(
            "{}: {:.2f} of the older processor time, or {:.2f} with loading;".format(name, *shares),
            f"{total['pictured'] / total['people']:.1%} pictured, {total['mixed'] / total['rows']:.1%} of rows mixed,",
            f"{total['doubles']:.0f} double tracks",
        )


if __name__ == "__main__":
    typer.run(main)
