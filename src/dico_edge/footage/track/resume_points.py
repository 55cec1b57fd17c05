"""Resume points: a scanner's state as JSON, from which indexing of an interrupted file continues.

Galleries store them, so the fields are listed here by name, and those names must not change.
"""

import json
from base64 import b64decode, b64encode
from dataclasses import dataclass
from typing import Any

import numpy as np

from dico_edge.footage.detect.scene_memory import SceneMemory
from dico_edge.footage.frame_counts import FrameCounts
from dico_edge.footage.frames import Gap
from dico_edge.footage.track.crops import View
from dico_edge.footage.track.tracks import Track

_TALLY = ("time", "seekable", "sampled", "detected", "grey")
_SINCE_FORMAT_2 = ("found", "last_found", "misses", "tall", "crossings", "motionless")
_TRACK = ("number", "path", "colours", "velocity", "visible", "whole", "most_whole", *_SINCE_FORMAT_2)
_VIEW = ("time", "box", "quality", "height", "patch", "colours")
_SCENE = ("people", "vain")


def _stored(value: object, names: tuple[str, ...]) -> dict[str, Any]:
    return {name: getattr(value, name) for name in names}


def _read(stored: dict[str, Any], names: tuple[str, ...]) -> dict[str, Any]:
    """A field that an earlier release did not store takes its default."""
    return {name: stored[name] for name in names if name in stored}


def _store_track(track: Track) -> dict[str, Any]:
    views = [_stored(view, (*_VIEW, "jpeg", "context")) for view in track.views]
    return _stored(track, _TRACK) | {"views": views}


def _read_track(stored: dict[str, Any]) -> Track:
    """Also reads format 1, which stored one context picture for a whole track, and no running height."""
    views = [
        View(
            **_read(view, _VIEW),
            jpeg=b64decode(view["jpeg"]),
            context=b64decode(view.get("context") or stored["context"]),
        )
        for view in stored["views"]
    ]
    _, _, top, _, bottom = stored["path"][-1]
    return Track(**{"tall": bottom - top} | _read(stored, _TRACK), views=views)


@dataclass(frozen=True)
class ResumePoint:
    tally: FrameCounts
    tracks: list[Track]
    reference: np.ndarray | None  # The motion detector's reference image.
    scene: SceneMemory
    size: tuple[int, int] = (0, 0)  # Of the last frame, upright.

    def as_text(self) -> str:
        gaps = [[gap.start, gap.end, gap.cause] for gap in self.tally.gaps]
        state = {
            "tally": _stored(self.tally, _TALLY) | {"gaps": gaps},
            "tracks": [_store_track(track) for track in self.tracks],
            "reference": None if self.reference is None else [self.reference.shape, self.reference.tobytes()],
            "scene": _stored(self.scene, _SCENE),
            "size": self.size,
        }
        return json.dumps(state, default=lambda data: b64encode(data).decode())

    @staticmethod
    def from_text(text: str) -> "ResumePoint":
        state, reference = json.loads(text), None
        gaps = [Gap(start=start, end=end, cause=cause) for start, end, cause in state["tally"]["gaps"]]
        if state["reference"]:
            shape, data = state["reference"]
            reference = np.frombuffer(b64decode(data), np.uint8).reshape(shape).copy()
        tally = FrameCounts(**_read(state["tally"], _TALLY), gaps=gaps)
        scene = SceneMemory(**_read(state.get("scene", {}), _SCENE))
        width, height = state.get("size", (0, 0))
        return ResumePoint(tally, [_read_track(track) for track in state["tracks"]], reference, scene, (width, height))
