"""From frames in which a caller has already found the people to finished tracks, with no detector."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from weakref import WeakKeyDictionary

import numpy as np

from dico_edge.footage import views
from dico_edge.footage.finding import (
    MIN_PERSON_HEIGHT_PX,
    NMS_IOU,
    Detection,
    FrameState,
    colour_descriptor,
    colour_distance,
)
from dico_edge.footage.frames import Frame
from dico_edge.footage.given import Boxed
from dico_edge.footage.scanning import frames_held
from dico_edge.footage.tally import Tally
from dico_edge.footage.tracking import (
    MAX_MATCH_COST,
    FrameDetections,
    Tracker,
    extend_track,
    greedy_assignment,
    match_costs,
)
from dico_edge.footage.tracks import Track
from dico_edge.imaging import boxes as geometry
from dico_edge.imaging.pictures import MIN_SIDE

LOST_ID_SECONDS = 4.0  # How long an id is waited for. Longer holds back every sighting; shorter splits a hidden walk.
BUFFERED_SECONDS = 3.0  # Of frames, since a view is judged by the path on both sides of it. More takes more memory.
ID_SWITCH_COST, ID_SWITCH_COLOUR_DISTANCE = (
    2 * MAX_MATCH_COST,
    1.3,
)  # Lower overrules a tracker that has followed somebody into shade.
_CONFIDENT = 0.5  # Under the score that each given box has.


def _large_enough(given: Boxed) -> np.ndarray:
    return np.flatnonzero((given.boxes[:, 2:] - given.boxes[:, :2] >= [MIN_SIDE, MIN_PERSON_HEIGHT_PX]).all(axis=1))


@dataclass(eq=False)
class _GivenFrameState(FrameState):
    ids: list[Hashable | None] = field(default_factory=list)  # For each of `interpolated`.

    @staticmethod
    def of(frame: Frame, given: Boxed) -> "_GivenFrameState":
        rows, pixels = _large_enough(given), frame.convert()
        # A box may repeat another, unless the caller's tracker says that it is somebody else.
        is_named = np.array([given.ids[row] is not None for row in rows], bool)
        distinct = geometry.distinct(given.boxes[rows], is_named + geometry.heights(given.boxes[rows]) / 1e6, NMS_IOU)
        rows = np.union1d(rows[is_named], rows[distinct])
        people = [
            Detection(box, 1.0, colour_descriptor(pixels, box), views.VERIFIED_HEIGHT_PX) for box in given.boxes[rows]
        ]
        return _GivenFrameState(frame, is_keyframe=True, interpolated=people, ids=[given.ids[row] for row in rows])

    def people(self) -> list[Detection]:
        return self.interpolated


class _GivenTracker(Tracker):
    """Every box is believed, and so is its id. One with no id is matched by place, size and colour."""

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
        """An id that leaps to somebody in other colours is theirs from now on."""
        for row, track in enumerate(self.tracks):
            if track in self.ids and self.ids[track] in moment.ids:
                column = moment.ids.index(self.ids[track])
                unlike = colour_distance(seen.colours[column], np.array(track.colours))
                if costs[row, column] > ID_SWITCH_COST and unlike > ID_SWITCH_COLOUR_DISTANCE:
                    del self.ids[track]

    def _owners(self, moment: _GivenFrameState, costs: np.ndarray) -> dict[int, int]:
        """The row in `tracks` for each person. No track takes a second id."""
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
    """What `Scanner` is to frames alone."""

    def __init__(self, crop_size: list[int], fps: float, longest: float) -> None:
        self.tally = Tally()
        self.finished: list[Track] = []
        self._crop_size, self._tracker = crop_size, _GivenTracker(fps, longest)
        self._held: list[Frame] = []

    @property
    def finished_until(self) -> float:
        """The time before which nobody is still being followed."""
        return min([self.tally.time, *(track.start for track in self._tracker.tracks)])

    def is_news(self, given: Boxed) -> bool:
        """Whether a frame shows an id that is not being followed."""
        followed = {self._tracker.ids.get(track) for track in self._tracker.tracks}
        return bool({given.ids[row] for row in _large_enough(given)} - followed - {None})

    def add(self, frame: Frame, given: Boxed) -> None:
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
                    view.patch = None  # There is no detector to look again.
                views.take(chosen, frame.convert(), self._crop_size)

    def finish(self) -> None:
        """End every track, as at the end of the footage."""
        self._take_views()
        self.finished += self._tracker.take_all()

    def take_finished(self) -> list[Track]:
        """Less what is left of a long stay that was cut at its very last frame."""
        tracks, self.finished = self.finished, []
        return [track for track in tracks if track.end > track.start or track.found == 1]
