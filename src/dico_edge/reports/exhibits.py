"""Making the clip and pictures of one sighting for an exported case, redacted if that is asked for."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from dico_edge.footage.track.crops import context_jpeg, cut_out
from dico_edge.imaging.pictures import from_jpeg, to_jpeg
from dico_edge.reports import clips
from dico_edge.reports.casebook import Kept
from dico_edge.reports.redaction import Redaction

_SAME_FRAME_SECONDS = 0.002


@dataclass(frozen=True)
class Exhibit:
    kept: Kept
    crop: bytes
    frame: bytes
    clip: Path | None
    clip_start: float
    why_no_clip: str | None
    captions: list[str]

    @property
    def lacks_its_clip(self) -> bool:
        """A still never had one, and a stream need not."""
        return self.clip is None and self.kept.entry.sighting.source.kind == "video"


def exhibit_of(kept: Kept, clip: Path, *, redact: bool) -> Exhibit:
    """The clip is written at `clip`. Raises `NoSuchSighting` if the sighting has just been erased."""
    gallery, hit = kept.gallery, kept.hit
    stored, moment = gallery.sightings.pictures(hit.id), hit.view[0]
    redaction = Redaction.of(gallery, kept.entry.sighting) if redact else None
    best: np.ndarray | None = None

    def alter(seconds: float, pixels: np.ndarray) -> np.ndarray:
        nonlocal best
        assert redaction
        if abs(seconds - moment) <= _SAME_FRAME_SECONDS:
            best = pixels
        return redaction(seconds, pixels)

    why_no_clip, (start, end) = None, clips.whole_of(gallery, hit)
    try:
        with clip.open("wb") as target:
            clips.cut(gallery, hit, target, start, end, alter=alter if redact else None)
    except clips.NoFootage as error:
        why_no_clip = error.cause
    crop, frame = stored.crops[0], stored.frame
    if redaction:
        # The stored crop has a margin outside the box, so it is cut anew from the redacted frame.
        box = np.array(hit.view[1:])
        pixels = redaction.around(box, moment, from_jpeg(frame) if best is None else best)
        crop, frame = to_jpeg(cut_out(pixels, box)), context_jpeg(pixels)
    return Exhibit(kept, crop, frame, None if why_no_clip else clip, start, why_no_clip, gallery.captions.of(hit.id))
