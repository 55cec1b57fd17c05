"""Tracking people whose boxes come from the caller's own detector, optionally with its track ids."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from weakref import WeakKeyDictionary

import numpy as np

from dico_edge.footage.detect.detections import (
    MIN_PERSON_HEIGHT_PX,
    NMS_IOU,
    Detection,
    FrameState,
    colour_descriptor,
    colour_distance,
)
from dico_edge.footage.frame_counts import FrameCounts
from dico_edge.footage.frames import Frame
from dico_edge.footage.track import crops
from dico_edge.footage.track.given_boxes import GivenBoxes
from dico_edge.footage.track.matching import MAX_MATCH_COST, FrameDetections, greedy_assignment, match_costs
from dico_edge.footage.track.scanner import frames_held
from dico_edge.footage.track.tracker import Tracker, extend_track
from dico_edge.footage.track.tracks import Track
from dico_edge.imaging import boxes as geometry
from dico_edge.imaging.pictures import MIN_SIDE

# How long a track is kept while its id is absent. Longer delays every sighting, and shorter splits a walk at an
# obstacle.
LOST_ID_SECONDS = 4.0
# How long frames are kept, since a view is judged by the path before and after it. Longer takes more memory.
BUFFERED_SECONDS = 3.0
# An id has switched to another person when both the match cost and the colour distance pass these. Lower values
# overrule a tracker that has rightly followed somebody into shade.
ID_SWITCH_COST = 2 * MAX_MATCH_COST
ID_SWITCH_COLOUR_DISTANCE = 1.3
# Given boxes have a score of 1, so all of them pass this.
_CONFIDENT = 0.5


def _large_enough(given: GivenBoxes) -> np.ndarray:
    return np.flatnonzero((given.boxes[:, 2:] - given.boxes[:, :2] >= [MIN_SIDE, MIN_PERSON_HEIGHT_PX]).all(axis=1))


@dataclass(eq=False)
class _GivenFrameState(FrameState):
    """A frame whose detections are the caller's boxes."""

    ids: list[Hashable | None] = field(default_factory=list)  # For each of `interpolated`.

    @staticmethod
    def of(frame: Frame, given: GivenBoxes) -> "_GivenFrameState":
        rows, pixels = _large_enough(given), frame.convert()
        # A box may repeat another, unless the caller's tracker says that it is somebody else.
        is_named = np.array([given.ids[row] is not None for row in rows], bool)
        distinct = geometry.distinct(given.boxes[rows], is_named + geometry.heights(given.boxes[rows]) / 1e6, NMS_IOU)
        rows = np.union1d(rows[is_named], rows[distinct])
        people = [
            Detection(box, 1.0, colour_descriptor(pixels, box), crops.VERIFIED_HEIGHT_PX) for box in given.boxes[rows]
        ]
        return _GivenFrameState(frame, is_keyframe=True, interpolated=people, ids=[given.ids[row] for row in rows])

    def people(self) -> list[Detection]:
        return self.interpolated


class _GivenTracker(Tracker):
    """A tracker that trusts every box and its id. A box with no id is matched by position, size and colour."""

    def __init__(self, fps: float, longest: float) -> None:
        super().__init__(_CONFIDENT, fps, longest)
        self.ids: WeakKeyDictionary[Track, Hashable] = WeakKeyDictionary()

    def _assign(self, moment: FrameState, seen: FrameDetections) -> None:
        assert isinstance(moment, _GivenFrameState)
        time, size = moment.frame.time, moment.frame.size
        costs = match_costs(self.tracks, time, seen, size[0] / size[1])
        self._drop_switched_ids(moment, seen, costs)
        owners = self._owners(moment, costs.copy())
        for column, given_id in enumerate(moment.ids):
            if column in owners:
                track = self.tracks[owners[column]]
                since = track.end
                extend_track(track, time, seen, column)
                if costs[owners[column], column] > MAX_MATCH_COST:
                    track.cross(since)  # The id may have passed to somebody else, which the encoder will judge.
            else:
                track = self._begin(time, seen.boxes[column], seen.colours[column].tolist())
            if given_id is not None:
                self.ids[track] = given_id
            self._offer(track, seen, column, size, 0.0)
        for track in self.tracks:
            track.visible = track.end == time

    def _drop_switched_ids(self, moment: _GivenFrameState, seen: FrameDetections, costs: np.ndarray) -> None:
        """Take an id away from its track when it has jumped to a distant person in other colours."""
        for row, track in enumerate(self.tracks):
            if track in self.ids and self.ids[track] in moment.ids:
                column = moment.ids.index(self.ids[track])
                unlike = colour_distance(seen.colours[column], np.array(track.colours))
                if costs[row, column] > ID_SWITCH_COST and unlike > ID_SWITCH_COLOUR_DISTANCE:
                    del self.ids[track]

    def _owners(self, moment: _GivenFrameState, costs: np.ndarray) -> dict[int, int]:
        """Map each matched detection to its row in `tracks`. A track that has an id never takes another."""
        known = {self.ids[track]: row for row, track in enumerate(self.tracks) if track in self.ids}
        owners = {column: known[each] for column, each in enumerate(moment.ids) if each in known}
        overdue = moment.frame.time - self._patience - 1 / self._fps
        costs[[track.end < overdue for track in self.tracks]] = np.inf
        costs[list(owners.values())] = costs[:, list(owners)] = np.inf
        costs[np.ix_(list(known.values()), [each is not None for each in moment.ids])] = np.inf
        return owners | greedy_assignment(costs)

    def _hold(self, track: Track, moment: FrameState, *, may_lose: bool = True) -> None:
        track.visible = False

    def _patience_for(self, track: Track) -> float:
        return max(self._patience, LOST_ID_SECONDS * (track in self.ids))

    def _continue_as_new_track(self, track: Track, moment: FrameState) -> None:
        super()._continue_as_new_track(track, moment)
        if track in self.ids:
            self.ids[self.tracks[-1]] = self.ids[track]

    def _is_glimpse(self, track: Track) -> bool:
        return track not in self.ids and super()._is_glimpse(track)


class BoxScanner:
    """Turns frames and the caller's boxes into tracks. It is used like `Scanner`, but runs no detector."""

    def __init__(self, crop_size: list[int], fps: float, longest: float) -> None:
        self.tally = FrameCounts()
        self.finished: list[Track] = []
        self._crop_size, self._tracker = crop_size, _GivenTracker(fps, longest)
        self._held: list[Frame] = []

    @property
    def finished_until(self) -> float:
        """The time before which no unfinished track begins."""
        return min([self.tally.time, *(track.start for track in self._tracker.tracks)])

    def is_news(self, given: GivenBoxes) -> bool:
        """Whether the boxes include an id that has no track yet."""
        followed = {self._tracker.ids.get(track) for track in self._tracker.tracks}
        return bool({given.ids[row] for row in _large_enough(given)} - followed - {None})

    def add(self, frame: Frame, given: GivenBoxes) -> None:
        if frame.gaps:
            self.finish()  # Nobody may be reported inside a gap.
        if self._held and self._held[0].size != frame.size:
            self._take_views()
        self.tally.count(frame)
        self._held.append(frame)
        ended = self._tracker.update(_GivenFrameState.of(frame, given))
        self.finished += ended
        if ended or frame.time - self._held[0].time >= BUFFERED_SECONDS or len(self._held) >= frames_held(frame.size):
            self._take_views()

    def _take_views(self) -> None:
        frames, self._held = self._held, []
        tracks = self._tracker.tracks + self.finished
        for track in tracks if frames else ():
            track.choose_views(frames[0].size[0] / frames[0].size[1])
        for frame in frames:
            if chosen := [view for track in tracks for view in track.views if view.time == frame.time]:
                for view in chosen:
                    view.patch = None  # There is no detector to verify it with.
                crops.take(chosen, frame.convert(), self._crop_size)

    def finish(self) -> None:
        """End every track, as at the end of the footage."""
        self._take_views()
        self.finished += self._tracker.take_all()

    def take_finished(self) -> list[Track]:
        """Remove and return the tracks that have ended.

        When a long track is cut at its very last frame, the one-frame continuation is left out.
        """
        tracks, self.finished = self.finished, []
        return [track for track in tracks if track.end > track.start or track.found == 1]
