"""From one source's frames to finished tracks: gate, detect, track."""

from collections.abc import Sequence

import numpy as np

from dico_edge.footage.detection import WHOLE, Detections, Look, detect, look_at
from dico_edge.footage.frames import Frame
from dico_edge.footage.motion import MotionGate
from dico_edge.footage.resume_points import ResumePoint
from dico_edge.footage.settings import ScanSettings
from dico_edge.footage.tally import Tally
from dico_edge.footage.timeline import GAP_SECONDS
from dico_edge.footage.tracking import Tracker
from dico_edge.footage.tracks import Track, View, context_jpeg, crop_jpeg
from dico_edge.imaging import boxes as geometry
from dico_edge.runtime.model import Model

BRIDGED_DROP = 4.0  # Seconds. Ending every track at each dropped frame would make more work, and so more drops.
LONGEST_TRACK = 120.0  # Seconds. A longer stay becomes several sightings.
# The whole frame is detected on at least this often, in seconds, in case the detector missed somebody who is still.
RECHECK_BUSY, RECHECK_EMPTY = 10.0, 60.0


class Scanner:
    """Call `look` and then `see` for each frame, so that several scanners can share a detector batch."""

    def __init__(self, model: Model, settings: ScanSettings, longest: float = LONGEST_TRACK) -> None:
        self.tally = Tally()
        self.finished: list[Track] = []
        self._model, self._settings = model, settings
        self._gate = MotionGate()
        model.expect_pictures(settings.detect_size)
        confident = 1.0 if settings.crops else model.detector.confident
        self._tracker = Tracker(confident, model.manifest.crop_size, settings.fps, longest)

    def look(self, frame: Frame) -> Look | None:
        """What the detector should see of this frame, if anything."""
        tally, size = self.tally, self._settings.detect_size
        if self._settings.crops:
            return None
        if any(gap.end - gap.start > (BRIDGED_DROP if gap.cause == "dropped" else GAP_SECONDS) for gap in frame.gaps):
            self.finish()  # Nobody may be reported inside a gap.
        people = self._tracker.visible_boxes()
        recheck = RECHECK_BUSY if self._tracker.tracks else RECHECK_EMPTY
        if tally.last_whole is None or frame.time - tally.last_whole >= recheck:
            tally.last_whole = frame.time
            return look_at(frame.pixels, self._model, size)
        motion = self._gate.motion(frame.small, people)
        if motion is None:
            return None
        if self._model.load("detector").backend.name != "cpu":
            return look_at(frame.pixels, self._model, size)  # A GPU gains more from frames that batch together.
        touched = people[geometry.intersection(people, motion.box[None])[:, 0] > 0]
        corners = np.vstack([motion.box, touched])
        box = np.concatenate([corners[:, :2].min(axis=0), corners[:, 2:].max(axis=0)])
        smallest = None if motion.unexplained else float((touched[:, 3] - touched[:, 1]).min())
        return look_at(frame.pixels, self._model, size, box, smallest)

    def see(self, frame: Frame, look: Look | None, found: Detections | None) -> None:
        tally, tracker = self.tally, self._tracker
        tally.time, tally.seekable = frame.time, frame.seekable
        tally.sampled += 1
        tally.grey += frame.is_grey()
        tally.gaps += frame.gaps
        if self._settings.crops:
            self.finished.append(self._whole_picture(frame))
            return
        tracker.hold(frame.time, look.region if look else None)
        if look and found:
            tally.detected += 1
            # Between rechecks, a new person must have arrived. A box on something that was there before is furniture.
            may_begin = self._gate.stirred(frame.small, found.boxes) | (tally.last_whole == frame.time)
            tracker.update(frame.time, frame.pixels, found, may_begin)
            self._gate.looked(frame.small, look.region)
            if found.clipped:
                tally.last_whole = None
        must_cut = any(map(tracker.is_long, tracker.tracks))
        self.finished += tracker.take_finished(frame.time, frame.pixels if must_cut else None)

    def _whole_picture(self, frame: Frame) -> Track:
        jpeg = crop_jpeg(frame.pixels, self._model.manifest.crop_size)
        view = View(frame.time, WHOLE.tolist(), 1.0, len(frame.pixels), jpeg)
        return Track(0, [[frame.time, *view.box]], views=[view], context=context_jpeg(frame.pixels))

    def finish(self) -> None:
        """End every track, as at the end of the footage."""
        self.finished += self._tracker.take_all()
        self.tally.last_whole = None

    def take_finished(self) -> list[Track]:
        tracks, self.finished = self.finished, []
        return tracks

    def save(self) -> str:
        """All that is needed to carry on after the last frame, once the finished tracks have been taken."""
        return ResumePoint(self.tally, self._tracker.tracks, self._gate.reference).as_text()

    def restore(self, saved: str) -> None:
        point = ResumePoint.from_text(saved)
        self.tally = point.tally
        self._tracker.tracks = point.tracks
        self._gate.reference = point.reference


def scan(model: Model, frames: Sequence[tuple[Scanner, Frame]]) -> None:
    """Advance several scanners by one frame each."""
    looks = [scanner.look(frame) for scanner, frame in frames]
    found = iter(detect(model, [look for look in looks if look]))
    for (scanner, frame), look in zip(frames, looks, strict=True):
        scanner.see(frame, look, next(found) if look else None)
