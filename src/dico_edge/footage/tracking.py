"""Following people from one frame to the next, by place, size and colour. Boxes here are in fractions of the frame.

At three frames a second a walker's boxes barely overlap, so trackers that match on overlap lose them.
"""

from dataclasses import dataclass

import numpy as np

from dico_edge.footage.finding import COLOUR_STRIPES, Detection, FrameState, boxes_of, colour_distance
from dico_edge.footage.motion import STILL_MAX_CHANGED_SHARE
from dico_edge.footage.tracks import Track
from dico_edge.footage.views import VERIFIED_HEIGHT_PX, view_quality
from dico_edge.imaging import boxes as geometry

LOST_SECONDS = 1.5  # How long a hidden person is waited for. Longer joins strangers who follow each other.
LOST_STANDING_SECONDS = 6.0  # And somebody who was standing still.
MAX_MATCH_COST = 1.9  # Higher joins different people; lower splits one person into several sightings.
LOW_CONFIDENCE_COST = 0.35  # Added for a box that the detector is not sure of.
TRUNCATED_VISIBLE_SHARE = 0.35  # How whole a box on the border is taken to be.
MIN_WIDTH_HEIGHTS = 0.24  # Of its height. A narrower box is cut off by a door or a post.
NEUTRAL_APPEARANCE_COST = 0.5
COLOUR_WEIGHT, SIZE_WEIGHT = 1.0, 0.8
NEW_TRACK_CHANGED_SHARE = 0.08  # The share of a new box that must have changed. Lower takes traffic cones for people.
GLIMPSE_MAX_VISIBLE_SHARE = (
    0.6  # Somebody seen in one frame alone, and less whole than this, is a limb of another sighting.
)
OCCLUDED_GLIMPSE_SECONDS = 1.5  # So is somebody seen as little for less than this, among other people.
GLIMPSE_SECONDS = 0.6  # So is somebody seen for less than this, close beside another.
FIRST_VIEW_QUALITY_FACTOR = (
    0.65  # What a track's first view is worth: it is often of somebody who is only half in view.
)
CROSSING_OVERLAP_SHARE = 0.15  # The share of a box that another covers when they might be mixed up.
STANDING_MISSES = 2  # How often the detector may overlook somebody who stands still.
WALKING_HEIGHTS_PER_SECOND = 0.25  # In their own heights a second.


@dataclass(frozen=True)
class FrameDetections:
    """A frame's people, as arrays."""

    people: list[Detection]
    boxes: np.ndarray
    colours: np.ndarray
    sure: np.ndarray
    touched: np.ndarray  # How much of each box other people's cover,
    hidden: np.ndarray  # and how much those who are nearer do. Whoever's feet are lower in the picture is nearer.
    whole: np.ndarray

    @staticmethod
    def at(moment: FrameState, confident: float) -> "FrameDetections":
        people = moment.people()
        boxes = boxes_of(people) / geometry.twice(moment.frame.size)
        sure = np.array([person.score >= confident for person in people], bool)
        others = sure & ~np.eye(len(boxes), dtype=bool)
        shared = geometry.intersection(boxes, boxes) * others / geometry.area(boxes)[:, None]
        hidden = np.minimum((shared * (boxes[None, :, 3] > boxes[:, None, 3] - 0.01)).sum(axis=1), 1)
        widths, heights = ((boxes[:, 2:] - boxes[:, :2]) * moment.frame.size).T
        whole = (1 - hidden) * np.where(
            geometry.at_edge(boxes).any(axis=1) | (widths < MIN_WIDTH_HEIGHTS * heights), TRUNCATED_VISIBLE_SHARE, 1
        )
        colours = np.reshape([person.colours for person in people], (-1, 3 * COLOUR_STRIPES))
        return FrameDetections(people, boxes, colours, sure, np.minimum(shared.sum(axis=1), 1), hidden, whole)


def _expected(track: Track, time: float) -> np.ndarray:
    across, down = track.velocity or (0.0, 0.0)
    return track.box + np.array([across, down, across, down]) * min(time - track.end, 1.2)


def match_costs(tracks: list[Track], time: float, seen: FrameDetections, aspect: float) -> np.ndarray:
    """[tracks, people]"""
    expected = np.reshape([_expected(track, time) for track in tracks], (-1, 4))
    facts = [(time - each.end, each.velocity is not None, each.whole, each.visible, each.tall) for each in tracks]
    elapsed, steady, whole, visible, usual = np.reshape(facts, (-1, 5)).T[..., None]
    heights = geometry.heights(seen.boxes)
    offsets = (geometry.centre(seen.boxes) - geometry.centre(expected)[:, None]) * [aspect, 1]
    distance = np.linalg.norm(offsets, axis=2) / np.maximum(heights, usual)
    # In the person's own heights: walking covers almost one a second.
    reach = 0.3 + np.where(steady, 0.5, 1.3) * elapsed**0.7
    theirs = np.reshape([track.colours for track in tracks], (-1, 1, 3 * COLOUR_STRIPES))
    appearance = COLOUR_WEIGHT * colour_distance(seen.colours, theirs) + SIZE_WEIGHT * np.abs(np.log(heights / usual))
    # The colours and size of part of a person say little either way.
    trust = np.maximum(np.minimum(seen.whole, whole), TRUNCATED_VISIBLE_SHARE)
    lost = (1 - visible) * 0.25 * elapsed**0.5
    return (
        distance / reach
        + trust * appearance
        + (1 - trust) * NEUTRAL_APPEARANCE_COST
        + lost
        + LOW_CONFIDENCE_COST * ~seen.sure
    )


def greedy_assignment(costs: np.ndarray) -> dict[int, int]:
    """The track for each person: the cheapest first, and then any exchange that lowers the sum."""
    owners: dict[int, int] = {}
    for flat in np.argsort(costs, axis=None, kind="stable").tolist():
        row, column = divmod(flat, costs.shape[1])
        if costs[row, column] > MAX_MATCH_COST:
            break
        if column not in owners and row not in owners.values():
            owners[column] = row
    for first in owners:
        for second in owners:
            one, other = owners[first], owners[second]
            if costs[one, second] + costs[other, first] < costs[one, first] + costs[other, second]:
                owners[first], owners[second] = other, one
    return owners


def extend_track(track: Track, time: float, seen: FrameDetections, column: int) -> None:
    box, whole, since = seen.boxes[column], float(seen.whole[column]), track.end
    velocity = (geometry.centre(box) - geometry.centre(track.box)) / (time - since)
    track.velocity = (0.6 * velocity + 0.4 * np.array(track.velocity or velocity)).tolist()
    share = 0.8 if whole > track.most_whole + 0.2 else 0.4 * whole
    track.colours = (share * seen.colours[column] + (1 - share) * np.array(track.colours)).tolist()
    track.tall += max(share, 0.3) * (float(geometry.heights(box)) - track.tall)
    if geometry.iou(box[None], np.array([track.path[0][1:]]))[0, 0] < 0.5 and seen.touched[column] == 0:
        track.motionless = False
    track.extend(time, box)
    if not track.visible or seen.touched[column] > CROSSING_OVERLAP_SHARE:
        track.cross(since)
    track.visible = True


class Tracker:
    def __init__(self, confident: float, fps: float, longest: float) -> None:
        self.tracks: list[Track] = []
        self._confident, self._fps, self._longest = confident, fps, longest
        self._patience = max(LOST_SECONDS, 1.5 / fps)
        self._begun: tuple[float, int] = (-1.0, 0)

    def in_view(self) -> list[Track]:
        return [track for track in self.tracks if track.visible]

    def update(self, moment: FrameState) -> list[Track]:
        """Follow everybody into this frame. Returns the tracks that are lost, and the first part of any too long."""
        time = moment.frame.time
        if moment.roi_results or moment.interpolated:
            self._assign(moment, FrameDetections.at(moment, self._confident))
        else:
            for track in self.in_view():
                self._hold(track, moment)
        lost = [track for track in self.tracks if time - track.end > self._patience_for(track)]
        long = [
            each
            for each in self.tracks
            if each.end == time and moment.is_keyframe and time - each.start >= self._longest
        ]
        self.tracks = [track for track in self.tracks if track not in lost + long]
        for track in lost:
            track.motionless = False
        for track in long:
            self._continue_as_new_track(track, moment)
        return [track for track in lost if not self._is_glimpse(track)] + long

    def _patience_for(self, track: Track) -> float:
        was_standing = track.velocity is None and track.end - track.start >= 2
        return max(self._patience, LOST_STANDING_SECONDS * was_standing)

    def _assign(self, moment: FrameState, seen: FrameDetections) -> None:
        time, size = moment.frame.time, moment.frame.size
        for track in self.in_view():
            if not moment.covers(track.box * geometry.twice(size)) and not self._is_interpolated(track, moment):
                self._hold(track, moment, may_lose=False)
        held = np.reshape([track.box for track in self.tracks if track.end == time], (-1, 4))
        # What lies within somebody who was not looked at is a part of them, seen from too close.
        free = ~(geometry.intersection(seen.boxes, held) > 0.75 * geometry.area(seen.boxes)[:, None]).any(axis=1)
        waiting = [track for track in self.tracks if track.end < time]
        costs = np.where(free, match_costs(waiting, time, seen, size[0] / size[1]), np.inf)
        for row, track in enumerate(waiting):
            is_overdue = time - track.end > self._patience + 1 / self._fps  # Only who stood is waited for so long.
            if is_overdue or (track.motionless and moment.motion.share(track.box) < NEW_TRACK_CHANGED_SHARE / 2):
                costs[row, geometry.iou(track.box[None], seen.boxes)[0] < 0.6] = np.inf  # They are there, or gone.
        owners = {column: waiting[row] for column, row in greedy_assignment(costs).items()}
        for column, track in owners.items():
            self._update_motionless(track, moment, seen.touched[column])
            extend_track(track, time, seen, column)
        missed = [track for track in waiting if track.visible and track.end < time]
        for track in missed:
            track.misses += 1
            self._hold(track, moment)
        # A box over somebody who has only just gone missing is most likely them, merged with a passer-by.
        missing = np.reshape([_expected(track, time) for track in missed], (-1, 4))
        free &= ~(geometry.intersection(seen.boxes, missing) > 0.6 * geometry.area(missing)).any(axis=1)
        for column in np.argsort(seen.boxes[:, 0], kind="stable").tolist():
            box = seen.boxes[column]
            # A box on something that was there before, and was not taken for a person then, is furniture.
            arrived = moment.motion.share(box) >= NEW_TRACK_CHANGED_SHARE
            if column not in owners and free[column] and seen.sure[column] and (arrived or moment.is_survey):
                owners[column] = self._begin(time, box, seen.colours[column].tolist())
                owners[column].motionless = not arrived
        unseen = np.reshape([_expected(track, time) for track in waiting if track.end < time], (-1, 4))
        merged = (geometry.intersection(seen.boxes, unseen) / geometry.area(unseen)).max(axis=1, initial=0)
        for column, track in owners.items():
            self._offer(track, seen, column, size, merged[column])

    def _is_interpolated(self, track: Track, moment: FrameState) -> bool:
        box = track.box * geometry.twice(moment.frame.size)
        return bool(moment.interpolated) and bool((geometry.iou(box[None], boxes_of(moment.interpolated)) > 0.3).any())

    def _hold(self, track: Track, moment: FrameState, *, may_lose: bool = True) -> None:
        """Where nothing has changed, they are still there, unless the detector keeps saying otherwise."""
        speed = np.hypot(*(np.array(track.velocity or (0, 0)) * moment.frame.size)) / moment.frame.size[1] / track.tall
        overlooked = (
            STANDING_MISSES if speed < WALKING_HEIGHTS_PER_SECOND and (track.found > 2 or track.motionless) else 0
        )
        if moment.motion.share(track.box) < STILL_MAX_CHANGED_SHARE and track.misses <= overlooked:
            self._update_motionless(track, moment, 0.0)
            track.extend(moment.frame.time, track.box)
            track.velocity = None
        elif may_lose:
            track.visible = False

    def _update_motionless(self, track: Track, moment: FrameState, touched: float) -> None:
        """Change inside a box with none around it is no passer-by, and no change of light."""
        if not track.motionless or touched or (inside := moment.motion.share(track.box)) < NEW_TRACK_CHANGED_SHARE / 2:
            return
        around = geometry.padded(track.box, np.array([1.0, 0.3]) * (track.box[2:] - track.box[:2])).clip(0, 1)
        if inside * geometry.area(track.box) > 0.75 * moment.motion.share(around) * geometry.area(around):
            nearby = [each.box for each in self.tracks if each is not track and not each.motionless]
            track.motionless = bool(geometry.intersection(np.reshape(nearby, (-1, 4)), around[None]).any())

    def _offer(self, track: Track, seen: FrameDetections, column: int, size: tuple[int, int], merged: float) -> None:
        """`merged` is how much of somebody who has gone missing should lie in this box."""
        person, box = seen.people[column], seen.boxes[column]
        track.whole = float(seen.whole[column])
        track.most_whole, track.misses = max(track.most_whole, track.whole), 0
        if person.shown:
            track.found, track.last_found = track.found + 1, track.end
            hidden = max(seen.hidden[column], 0.5 * seen.touched[column], 0.8 * merged)
            # A box of an unusual height has taken in a second person, or holds a part of one.
            usual = min(ratio := float(geometry.heights(box)) / track.tall, 1 / ratio)
            quality = view_quality(box, person.score, hidden, size) * min(1.0, usual / 0.96) ** 3
            quality *= FIRST_VIEW_QUALITY_FACTOR + (1 - FIRST_VIEW_QUALITY_FACTOR) * min(1.0, (track.found - 1) / 3)
            verified = person.shown >= VERIFIED_HEIGHT_PX and bool(seen.sure[column])
            track.offer(quality, round(float(geometry.heights(person.box))), person.colours.tolist(), verified=verified)

    def _begin(self, time: float, box: np.ndarray, colours: list[float]) -> Track:
        number = self._begun[1] + 1 if self._begun[0] == time else 0
        self._begun = (time, number)
        track = Track(number, [], colours, tall=float(geometry.heights(box)), last_found=time)
        track.extend(time, box)
        self.tracks.append(track)
        return track

    def _continue_as_new_track(self, track: Track, moment: FrameState) -> None:
        rest = self._begin(track.end, track.box, track.colours)
        rest.velocity, rest.whole, rest.most_whole = track.velocity, track.whole, track.most_whole
        rest.found, rest.motionless = track.found, track.motionless
        size = moment.frame.size
        rest.offer(view_quality(track.box, self._confident, 0.5, size), round(rest.tall * size[1]), [], verified=False)

    def _is_glimpse(self, track: Track) -> bool:
        """At a low rate one frame is all that anybody gets, so nobody is dropped."""
        seconds = track.end - track.start
        if self._fps < 2 or seconds >= OCCLUDED_GLIMPSE_SECONDS:
            return False
        if track.most_whole < GLIMPSE_MAX_VISIBLE_SHARE and (len(track.path) == 1 or track.crossings):
            return True
        if seconds >= GLIMPSE_SECONDS:
            return False
        size = geometry.twice(track.box[2:] - track.box[:2])
        near = track.box + np.array([-1, -0.1, 1, 0.1]) * size
        others = [each for each in self.tracks if each.start < track.start]
        boxes = np.reshape([geometry.box_at(np.array(each.path), track.start) for each in others], (-1, 4))
        return bool(geometry.intersection(boxes, near[None]).any())

    def take_all(self) -> list[Track]:
        finished = [track for track in self.tracks if track.visible or not self._is_glimpse(track)]
        self.tracks = []
        return finished
