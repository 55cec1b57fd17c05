"""Making the clip and pictures of one sighting for an exported case, redacted if that is asked for."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from dico_edge.footage.decode.clip_cutting import LazyFrame
from dico_edge.footage.track.crops import context_jpeg, cut_out
from dico_edge.gallery.operator.blur_areas import BlurArea
from dico_edge.imaging.pictures import from_jpeg, to_jpeg
from dico_edge.reports import clips
from dico_edge.reports.casebook import Kept
from dico_edge.reports.redaction.doubts import Doubt
from dico_edge.reports.redaction.redactor import Redactor
from dico_edge.reports.redaction.sampling import SAME_FRAME_SECONDS

OnProgress = Callable[[float], None]  # Given the share of some work that is done. It may raise, to stop that work.
# A redacted clip's progress once its frames have been sampled, and once people have been detected in them.
_SAMPLED, _DETECTED = 0.1, 0.85
_LIVE_FRAME_SECONDS = 0.5  # An area drawn on a live clip this near to the best view is blurred in its pictures too.


@dataclass(frozen=True)
class Exhibit:
    """The pictures of one sighting, as they are handed over."""

    kept: Kept
    crop: bytes
    frame: bytes
    clip: Path | None
    clip_start: float
    why_no_clip: str | None
    doubts: list[Doubt] = field(default_factory=list)

    @property
    def lacks_its_clip(self) -> bool:
        """A still never had one, and a stream need not."""
        return self.clip is None and self.kept.entry.sighting.source.kind == "video"


def exhibit_of(
    kept: Kept, clip: Path, redactor: Redactor | None, areas: Sequence[BlurArea], on_progress: OnProgress
) -> Exhibit:
    """The clip is written at `clip`. Raises `NoSuchSighting` if the sighting has just been erased."""
    gallery, hit = kept.gallery, kept.hit
    stored, (start, end) = gallery.sightings.pictures(hit.id), clips.whole_of(gallery, hit)
    plain = Exhibit(kept, stored.crops[0], stored.frame, clip, start, None)

    def read(frames: Iterator[LazyFrame], first_share: float, last_share: float) -> Iterator[LazyFrame]:
        for time, pixels in frames:
            on_progress(float(np.interp(time, [start, end], [first_share, last_share])))
            yield time, pixels

    def detected(share: float) -> None:
        on_progress(_SAMPLED + share * (_DETECTED - _SAMPLED))

    try:
        if redactor is None and hit.kind == "stream":
            with clip.open("wb") as target:
                clips.cut(gallery, hit, target, start, end)
            return plain
        if redactor is None:
            with clips.excerpt_of(gallery, hit, start, end) as excerpt, clip.open("wb") as target:
                replace(excerpt, frames=read(excerpt.frames, 0, 1)).write(target)
            return plain
        with clips.excerpt_of(gallery, hit, start, end) as excerpt:
            frames = read(excerpt.frames, 0, _SAMPLED)
            redaction = redactor.plan(gallery, kept.entry.sighting, frames, detected).with_areas(areas)
        best: list[np.ndarray] = []  # The frame of the best view, once it has gone by.

        def alter(seconds: float, pixels: np.ndarray) -> np.ndarray:
            redacted = redaction(seconds, pixels)
            if abs(seconds - hit.view[0]) <= SAME_FRAME_SECONDS:
                best.append(redacted)
            return redacted

        with clips.excerpt_of(gallery, hit, start, end) as excerpt, clip.open("wb") as target:
            replace(excerpt, frames=read(excerpt.frames, _DETECTED, 1)).write(target, alter)
    except clips.NoFootage as error:
        bare = replace(plain, clip=None, why_no_clip=error.cause)
        return _with_stored_frame_redacted(bare, redactor, areas) if redactor else bare
    checked = replace(plain, doubts=redaction.doubts)
    return _with_pictures_from(checked, best[0]) if best else _with_stored_frame_redacted(checked, redactor, areas)


def _with_pictures_from(exhibit: Exhibit, redacted: np.ndarray) -> Exhibit:
    """The stored crop has a margin that may show others, so the crop too is cut from the redacted frame."""
    crop = cut_out(redacted, np.array(exhibit.kept.entry.sighting.view[1:]))
    return replace(exhibit, crop=to_jpeg(crop), frame=context_jpeg(redacted))


def _is_near(area: BlurArea, seconds: float) -> bool:
    is_later = area.start is not None and area.start > seconds + _LIVE_FRAME_SECONDS
    return not is_later and (area.end is None or area.end >= seconds - _LIVE_FRAME_SECONDS)


def _with_stored_frame_redacted(exhibit: Exhibit, redactor: Redactor, areas: Sequence[BlurArea]) -> Exhibit:
    """For when there is no footage, or a live sighting's clip does not hold the very frame of its best view."""
    seen, pixels = exhibit.kept.entry.sighting, from_jpeg(exhibit.frame)
    # The one picture is all that the operator can draw on, unless there is a clip.
    areas = [area for area in areas if exhibit.clip is None or _is_near(area, seen.view[0])]
    redaction = redactor.plan(exhibit.kept.gallery, seen, [(seen.view[0], lambda: pixels)]).with_areas(areas)
    doubts = sorted([*exhibit.doubts, *redaction.doubts], key=lambda doubt: doubt["start"])
    return _with_pictures_from(replace(exhibit, doubts=doubts), redaction(seen.view[0], pixels))
