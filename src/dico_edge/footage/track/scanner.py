"""The pipeline from one source's frames to finished tracks: motion detection, person detection and tracking."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from dico_edge.footage.decode.main_stream import pixels_for_crops
from dico_edge.footage.decode.timestamps import GAP_SECONDS
from dico_edge.footage.decode.video import sample_slot
from dico_edge.footage.detect.detections import Detection, FrameState, detect_in_rois
from dico_edge.footage.detect.full_frame import FullFramePlanner
from dico_edge.footage.detect.inference_worker import InferenceWorker
from dico_edge.footage.detect.mosaic import MosaicDetector
from dico_edge.footage.detect.motion import MotionDetector
from dico_edge.footage.detect.orientation import OrientationCheck
from dico_edge.footage.detect.roi import RoiPlanner
from dico_edge.footage.detect.scene_memory import SceneMemory
from dico_edge.footage.detect.scheduling import SegmentDetector
from dico_edge.footage.frame_counts import FrameCounts
from dico_edge.footage.frames import Frame, masked_shares
from dico_edge.footage.settings import ScanSettings
from dico_edge.footage.track import crops
from dico_edge.footage.track.resume_points import ResumePoint
from dico_edge.footage.track.tracker import (
    GLIMPSE_MAX_VISIBLE_SHARE,
    GLIMPSE_SECONDS,
    OCCLUDED_GLIMPSE_SECONDS,
    Tracker,
)
from dico_edge.footage.track.tracks import Track
from dico_edge.imaging import boxes as geometry
from dico_edge.imaging.boxes import Outline

# Tracks continue across dropped frames for this long. Lower ends more tracks, which makes more work and so more drops.
# Higher may join different people.
MAX_BRIDGED_DROP_SECONDS = 4.0
# A longer stay is stored as several sightings. Higher delays storing somebody who stays in view.
MAX_TRACK_SECONDS = 120.0
# How much footage is processed together. Longer fills mosaics and batches better, and takes more memory.
SEGMENT_SECONDS = 15.0
# A segment also ends when its frames hold this many pixels, at about two bytes each.
MAX_BUFFERED_PIXELS = 100_000_000
# A track shorter than this may be dropped as a part of another person. Higher drops real, brief appearances, and lower
# stores limbs as sightings.
FRAGMENT_SECONDS = 2.5
# A track is dropped if at least this share of its box is always masked. Lower drops people who walk along a mask's
# edge.
MASKED_BOX_SHARE = 0.8
# A person who has not moved is detected once more after this long, to confirm that they are there. Higher keeps a stale
# box for longer.
RECHECK_STILL_SECONDS = 8.0
# A track that moved this far, in its own heights, is never a fragment. It trades off as `FRAGMENT_SECONDS` does.
FRAGMENT_MAX_TRAVEL_HEIGHTS = 0.5


def frames_held(size: tuple[int, int]) -> int:
    """How many frames of this width and height may be buffered."""
    return max(3, MAX_BUFFERED_PIXELS // (size[0] * size[1]))


class Scanner:
    """Turns one source's frames into tracks.

    Frames are buffered and then processed a segment at a time. Where segments end depends only on the frames, never on
    timing, so the same footage always gives the same tracks.

    Args:
        inference: Runs the model's graphs.
        settings: The user's settings.
        full_frames: Remembers empty first frames, and may be shared between sources.
        longest: The longest track, in seconds.
        look_ahead: The longest segment, in seconds.
    """

    def __init__(
        self,
        inference: InferenceWorker,
        settings: ScanSettings,
        *,
        full_frames: FullFramePlanner | None = None,
        longest: float = MAX_TRACK_SECONDS,
        look_ahead: float = SEGMENT_SECONDS,
    ) -> None:
        self.tally = FrameCounts()
        self.finished: list[Track] = []
        self._detector, self._crop_size = (
            MosaicDetector(inference, settings.detect_size),
            inference.model.manifest.crop_size,
        )
        self._settings, self.uprightness = settings, OrientationCheck(self._detector, settings.rotate)
        self._size = (0, 0)  # Of the last frame.
        self._full_frames, self._look_ahead = full_frames or FullFramePlanner(), look_ahead
        self._motion_detector, self._scene = MotionDetector(), SceneMemory()
        self._tracker = Tracker(self._detector.spec.confident, settings.fps, longest)
        self._drops_fragments = settings.fps >= 2  # At a lower rate, a real walk may last only one frame.
        # Lower it, as far as 1, to search fewer frames for people. Motion is still found in all, since the blobs
        # between frames that lie further apart are larger, and cost the detector as much as the frames saved.
        self.searched_fps = settings.fps
        self._waiting: list[FrameState] = []
        self._searched = 0.0  # The time of the last frame that has been tracked.

    @property
    def is_settled(self) -> bool:
        """Whether no frame is buffered, so that `save` captures the whole state."""
        return not self._waiting

    @property
    def finished_until(self) -> float:
        """The time before which no unfinished track begins."""
        return min([self._searched, *(track.start for track in self._tracker.tracks)])

    @property
    def searched_until(self) -> float:
        """The time of the last frame that has been through the detector and the tracker."""
        return self._searched

    @property
    def following(self) -> list[Track]:
        """The unfinished tracks."""
        return self._tracker.tracks

    def well_seen(self) -> list[Track]:
        """The unfinished tracks of people in view who have moved, and who are unlikely to be dropped as fragments."""
        alive = [track for track in self._tracker.in_view() if track.views and not track.motionless]
        return [track for track in alive if self._is_wanted(track) and self._is_well_seen(track)]

    def _is_well_seen(self, track: Track) -> bool:
        seconds = track.end - track.start
        if not self._drops_fragments or seconds >= FRAGMENT_SECONDS:
            return True
        is_arriving = geometry.at_edge(np.array(track.views[0].box))[::2].any()  # At a side, half out of the picture.
        needed = GLIMPSE_SECONDS if track.most_whole >= GLIMPSE_MAX_VISIBLE_SHARE else OCCLUDED_GLIMPSE_SECONDS
        return seconds >= needed and not is_arriving and not self._could_be_a_part(track, self._size)

    def set_masks(self, masks: tuple[Outline, ...]) -> None:
        """Blank other areas from the next frame on. That frame is surveyed, since its change is no motion."""
        if masks != self._settings.masks:
            self._search()
            self._settings, self._motion_detector.reference = replace(self._settings, masks=masks), None

    def add(self, frame: Frame, *, is_still: bool = False) -> None:
        """Take the next frame. If it completes a segment, that is processed before this returns."""
        if self.buffer(frame, is_still=is_still):
            self._search()

    def buffer(self, frame: Frame, *, is_still: bool = False) -> bool:
        """Take the next frame, and return whether it completes a segment, which then waits for `search_together`."""
        frame = frame.turned(self._settings.rotate).masked(self._settings.masks)
        self._size = frame.size
        ends = any(
            gap.end - gap.start > (MAX_BRIDGED_DROP_SECONDS if gap.cause == "dropped" else GAP_SECONDS)
            for gap in frame.gaps
        )
        if (
            ends
            and self._motion_detector.has_reference_for(frame)
            and all(gap.cause == "dropped" for gap in frame.gaps)
        ):
            self._catch_up(frame)
            return False
        if ends:
            self.finish()  # Nobody may be reported inside a gap.
        is_keyframe, is_due = (
            sample_slot(frame.time, fps) > sample_slot(self.tally.time, fps) for fps in (1, self.searched_fps)
        )
        is_skipped = self.searched_fps < self._settings.fps and not (is_keyframe or is_due)
        self.tally.count(frame)
        if not self._motion_detector.has_reference_for(frame) or (
            self._waiting and self._waiting[0].frame.size != frame.size
        ):
            self._search()
            self._survey(frame, is_still=is_still)
            return False
        if not self._waiting:
            self._motion_detector.resting = [track.box for track in self._tracker.in_view() if track.velocity is None]
        motion = self._motion_detector.motion(frame)
        if self._waiting and self._waiting[-1].is_skipped:
            motion = motion.including(self._waiting[-1].motion)
        self._waiting.append(FrameState(frame, motion, is_keyframe, is_skipped=is_skipped))
        if is_keyframe:
            self._motion_detector.adapt_to_lighting(frame)
        is_long = frame.time - self._searched >= self._look_ahead - 0.1
        is_quiet = not any(len(moment.motion.blobs) for moment in self._waiting)
        return (is_keyframe and (is_long or is_quiet)) or len(self._waiting) >= frames_held(frame.size)

    def _survey(self, frame: Frame, *, is_still: bool) -> None:
        """Run the detector on the whole of a frame for which there is no motion reference."""
        self._motion_detector.begin(frame)
        self._scene, moment = SceneMemory(), FrameState(frame, is_keyframe=True, is_survey=True)
        needed, empty = self._full_frames.plan(frame, RoiPlanner(self._detector, frame.size), is_still=is_still)
        detect_in_rois(self._detector, [(moment, needed)])
        if not is_still:
            self._full_frames.remember(frame, empty + [each.roi for each in moment.roi_results if each.is_empty])
        self._scene.learn(moment, self._detector.spec.confident)
        self._follow([moment])

    def _catch_up(self, frame: Frame) -> None:
        """After many dropped frames, run the detector only on what changed and where people were.

        Covering the whole frame would take so long that more frames would be dropped.
        """
        self._search()
        places = np.reshape([track.box for track in self._tracker.in_view()], (-1, 4)) * geometry.twice(frame.size)
        self.finished += self._tracker.take_all()
        self.tally.count(frame)
        self._motion_detector.resting = []
        moment = FrameState(frame, self._motion_detector.motion(frame), is_keyframe=True, is_survey=True)
        SegmentDetector.search([SegmentDetector(self._detector, self._scene, [moment], [], self._searched, places)])
        self._follow([moment])

    def _search(self) -> None:
        self.search_together([self])

    @staticmethod
    def search_together(scanners: Sequence["Scanner"]) -> None:
        """Detect and track the people in each scanner's buffered segment. They share the detector's mosaics."""
        taken = [(scanner, scanner._waiting) for scanner in scanners if scanner._waiting]
        for scanner, moments in taken:
            scanner._waiting, moments[-1].is_keyframe, moments[-1].is_skipped = [], True, False
        SegmentDetector.search([segment for scanner, moments in taken if (segment := scanner._segment(moments))])
        for scanner, moments in taken:
            scanner._follow([moment for moment in moments if not moment.is_skipped])

    def _segment(self, moments: list[FrameState]) -> SegmentDetector | None:
        """None if these frames need no detector."""
        size, in_view = geometry.twice(moments[0].frame.size), self._tracker.in_view()
        since, now = self._searched, moments[-1].frame.time
        to_recheck = [each.box * size for each in in_view if since < each.last_found + RECHECK_STILL_SECONDS <= now]
        if not (to_recheck or any(len(moment.motion.blobs) for moment in moments)):
            return None
        present = [Detection(track.box * size, 1.0, np.array(track.colours)) for track in in_view]
        return SegmentDetector(self._detector, self._scene, moments, present, since, np.reshape(to_recheck, (-1, 4)))

    def _follow(self, moments: list[FrameState]) -> None:
        """Run the tracker over frames that have their detections, and cut out the best views while the pixels last."""
        self._tracker.interval = 1 / self.searched_fps
        for moment in moments:
            self.tally.detected += bool(moment.roi_results)
            self.uprightness.notice(moment)
            self.finished += [each for each in self._tracker.update(moment) if not self._is_fragment(each, moment)]
        width, height = moments[0].frame.size
        for track in self._tracker.tracks + self.finished:
            track.choose_views(width / height)
        untaken = defaultdict(list)
        for view in (view for track in self._tracker.tracks + self.finished for view in track.views if not view.jpeg):
            untaken[view.time].append(view)
        for frame in (moment.frame for moment in moments if moment.frame.time in untaken):
            crops.take(untaken[frame.time], pixels_for_crops(frame, untaken[frame.time]), self._crop_size)
        self._searched = moments[-1].frame.time

    def _is_fragment(self, track: Track, moment: FrameState) -> bool:
        """Whether a short track is probably a part of a half-hidden person, since it began and ended on one spot."""
        if not self._drops_fragments or track.end - track.start >= FRAGMENT_SECONDS or track.end == moment.frame.time:
            return False
        return self._could_be_a_part(track, moment.frame.size)

    def _could_be_a_part(self, track: Track, size: tuple[int, int]) -> bool:
        first, last = np.array([track.path[0][1:], track.path[-1][1:]]) * geometry.twice(size)
        travelled = np.hypot(*(geometry.centre(last) - geometry.centre(first))) / geometry.heights(last)
        is_inside = not geometry.at_edge(track.box).any()
        is_brief = track.start > 0 and track.end - track.start < GLIMPSE_SECONDS  # A file may begin as they leave.
        return bool(
            travelled < FRAGMENT_MAX_TRAVEL_HEIGHTS
            and is_inside
            and (is_brief or self._scene.has_others_over(last, track.found))
        )

    def _is_wanted(self, track: Track) -> bool:
        """Whether a track is tall enough and is not inside a mask, whose blank shape can be taken for a person."""
        boxes = np.array(track.path)[:, 1:]
        is_masked = self._settings.masks and masked_shares(boxes, self._settings.masks).min() >= MASKED_BOX_SHARE
        return not is_masked and bool(geometry.heights(boxes).max() * self._size[1] >= self._settings.least_height)

    def finish(self) -> None:
        """End every track, as at the end of the footage."""
        self._search()
        self.finished += self._tracker.take_all()
        self._motion_detector.reference = None

    def take_finished(self) -> list[Track]:
        """Remove and return the tracks that have ended, with their views verified."""
        self.verify_together([self])
        tracks, self.finished = self.finished, []
        return tracks

    @staticmethod
    def verify_together(scanners: Sequence["Scanner"]) -> None:
        """Verify the views of the tracks that have ended in each scanner. They share the detector's mosaics."""
        for scanner in scanners:
            scanner.finished = [track for track in scanner.finished if scanner._is_wanted(track)]
        for size in {tuple(scanner._detector.size) for scanner in scanners}:
            alike = [scanner for scanner in scanners if tuple(scanner._detector.size) == size]
            verified = alike[0]._verified([track for scanner in alike for track in scanner.finished])
            for scanner in alike:
                scanner.finished = [verified[track] for track in scanner.finished if track in verified]

    def checked(self, tracks: list[Track]) -> list[Track]:
        """Verify the tracks' views with the detector. Tracks that are left with no view are dropped."""
        return list(self._verified(tracks).values())

    def _verified(self, tracks: list[Track]) -> dict[Track, Track]:
        offered = [view for track in tracks for view in track.views]
        checked = dict(zip(offered, crops.verify_views(self._detector, offered, self._crop_size), strict=True))
        kept = [sorted(filter(None, map(checked.get, each.views)), key=lambda view: -view.quality) for each in tracks]
        return {track: replace(track, views=good) for track, good in zip(tracks, kept, strict=True) if good}

    def save(self) -> str:
        """A resume point for the last frame. The scanner must be settled, and its finished tracks taken."""
        return ResumePoint(
            self.tally, self._tracker.tracks, self._motion_detector.reference, self._scene, self._size
        ).as_text()

    def restore(self, saved: str) -> None:
        point = ResumePoint.from_text(saved)
        self.tally, self._searched, self._scene = point.tally, point.tally.time, point.scene
        self._tracker.tracks, self._size = point.tracks, point.size
        self._motion_detector.reference = point.reference
