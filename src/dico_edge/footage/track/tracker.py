"""The multi-object tracker: it begins, extends, holds and ends tracks. Boxes here are in fractions of the frame."""

import numpy as np

from dico_edge.footage.detect.detections import FrameState, boxes_of
from dico_edge.footage.detect.motion import STILL_MAX_CHANGED_SHARE
from dico_edge.footage.track.crops import VERIFIED_HEIGHT_PX, view_quality
from dico_edge.footage.track.matching import FrameDetections, expected_box, greedy_assignment, match_costs
from dico_edge.footage.track.tracks import Track
from dico_edge.imaging import boxes as geometry

# How long a track is kept while its person is hidden. Longer joins strangers who follow each other, and shorter splits
# a walk at each obstacle.
LOST_SECONDS = 1.5
# The same for a person who was standing still.
LOST_STANDING_SECONDS = 6.0
# A detection begins a track only if this share of its box has changed. Lower takes traffic cones for people, and higher
# is late to find slow ones.
NEW_TRACK_CHANGED_SHARE = 0.08
# When this share of the frame has changed, the camera may have moved, and a detection needs no motion of its own. Lower
# takes furniture for people whenever a crowd passes, and higher misses somebody dark against a dark wall.
MOVING_CAMERA_CHANGED_SHARE = 0.12
# A track is dropped as a glimpse of somebody's limb if it never showed this share of a person, lasted less than
# `OCCLUDED_GLIMPSE_SECONDS`, and had only one frame or crossed somebody. It is also dropped if it lasted less than
# `GLIMPSE_SECONDS` right beside an older track. Higher values drop real, brief appearances, and lower ones store limbs
# as sightings.
GLIMPSE_MAX_VISIBLE_SHARE = 0.6
OCCLUDED_GLIMPSE_SECONDS = 1.5
GLIMPSE_SECONDS = 0.6
# Scales the quality of a track's first view, in which the person is often only half in sight. Higher stores more such
# views.
FIRST_VIEW_QUALITY_FACTOR = 0.65
# When others cover more than this share of a box, identities may have been swapped, and a crossing is recorded. Higher
# misses swaps, and lower allows more false splits.
CROSSING_OVERLAP_SHARE = 0.15
# How many times in a row the detector may miss a person who stands still. Higher keeps false boxes for longer, and
# lower splits a long stay.
STANDING_MISSES = 2
# Below this speed a person counts as standing, and is allowed those misses.
WALKING_HEIGHTS_PER_SECOND = 0.25
# A track that stands still matches only a detection with this IoU. Lower lets it jump to a passer-by, and higher splits
# a long stay.
IN_PLACE_IOU = 0.6


def extend_track(track: Track, time: float, seen: FrameDetections, column: int) -> None:
    """Add a detection to a track, and update its running velocity, colours and height."""
    box, whole, since = seen.boxes[column], float(seen.whole[column]), track.end
    velocity = (geometry.centre(box) - geometry.centre(track.box)) / (time - since)
    track.velocity = (0.6 * velocity + 0.4 * np.array(track.velocity or velocity)).tolist()
    share = 0.8 if whole > track.most_whole + 0.2 else 0.25 * whole
    track.colours = (share * seen.colours[column] + (1 - share) * np.array(track.colours)).tolist()
    track.tall += max(share, 0.3) * (float(geometry.heights(box)) - track.tall)
    if geometry.iou(box[None], np.array([track.path[0][1:]]))[0, 0] < 0.5 and seen.touched[column] == 0:
        track.motionless = False
    track.extend(time, box)
    if not track.visible or seen.touched[column] > CROSSING_OVERLAP_SHARE:
        track.cross(since)
    track.visible = True


class Tracker:
    """Follows people from frame to frame.

    Args:
        confident: The detector's score from which a detection may begin a track.
        fps: The rate at which frames are sampled.
        longest: The seconds after which a track is ended, and continued as a new one.
    """

    def __init__(self, confident: float, fps: float, longest: float) -> None:
        self.tracks: list[Track] = []
        self._confident, self._fps, self._longest = confident, fps, longest
        self._patience = max(LOST_SECONDS, 1.5 / fps)
        self.interval = 1 / fps  # The seconds between the frames that it is given.
        self._begun: tuple[float, int] = (-1.0, 0)

    def in_view(self) -> list[Track]:
        return [track for track in self.tracks if track.visible]

    def update(self, moment: FrameState) -> list[Track]:
        """Advance every track to this frame, and return those that ended, by being lost or by growing too long."""
        time = moment.frame.time
        if moment.roi_results or moment.interpolated:
            self._assign(moment, FrameDetections.at(moment, self._confident))
        else:
            for track in self.in_view():
                self._hold(track, moment)
        self._lose_doubles()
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

    def _lose_doubles(self) -> None:
        """Of two tracks that stand still on one spot, only the one that was detected there last stays in view."""
        standing = [track for track in self.in_view() if track.velocity is None]
        if len(standing) > 1:
            boxes = np.array([track.box for track in standing])
            kept = geometry.distinct(boxes, np.array([track.last_found for track in standing]), IN_PLACE_IOU)
            for row, track in enumerate(standing):
                track.visible = row in kept

    def _patience_for(self, track: Track) -> float:
        """For how many seconds a track is kept with no detection."""
        was_standing = track.velocity is None and track.end - track.start >= 2
        return max(self._patience, LOST_STANDING_SECONDS * was_standing)

    def _assign(self, moment: FrameState, seen: FrameDetections) -> None:
        """Match a frame's detections to tracks, and begin tracks for the new arrivals among the rest."""
        time, size = moment.frame.time, moment.frame.size
        for track in self.in_view():
            if not moment.covers(track.box * geometry.twice(size)) and not self._is_interpolated(track, moment):
                self._hold(track, moment, may_lose=False)
        held = np.reshape([track.box for track in self.tracks if track.end == time], (-1, 4))
        # A detection inside a person whom no ROI covered is a part of that person, found at too large a scale.
        free = ~(geometry.intersection(seen.boxes, held) > 0.75 * geometry.area(seen.boxes)[:, None]).any(axis=1)
        waiting = [track for track in self.tracks if track.end < time]
        costs = np.where(free, match_costs(waiting, time, seen, size[0] / size[1]), np.inf)
        for row, track in enumerate(waiting):
            is_overdue = time - track.end > self._patience + self.interval  # Only one who stood is kept so long.
            if is_overdue or (track.motionless and moment.motion.share(track.box) < NEW_TRACK_CHANGED_SHARE / 2):
                costs[row, geometry.iou(track.box[None], seen.boxes)[0] < IN_PLACE_IOU] = np.inf  # Only in place.
        owners = {column: waiting[row] for column, row in greedy_assignment(costs).items()}
        for column, track in owners.items():
            self._update_motionless(track, moment, seen.touched[column])
            extend_track(track, time, seen, column)
        missed = [track for track in waiting if track.visible and track.end < time]
        for track in missed:
            track.misses += 1
            self._hold(track, moment)
        # A box over somebody who has only just gone missing is most likely them, merged with a passer-by.
        missing = np.reshape([expected_box(track, time) for track in missed], (-1, 4))
        free &= ~(geometry.intersection(seen.boxes, missing) > 0.6 * geometry.area(missing)).any(axis=1)
        is_new_view = moment.is_survey or moment.motion.share(np.array([0, 0, 1, 1])) > MOVING_CAMERA_CHANGED_SHARE
        for column in np.argsort(seen.boxes[:, 0], kind="stable").tolist():
            box = seen.boxes[column]
            # A box on something that was there before, and was not taken for a person then, is furniture.
            arrived = moment.motion.share(box) >= NEW_TRACK_CHANGED_SHARE
            if column not in owners and free[column] and seen.sure[column] and (arrived or is_new_view):
                owners[column] = self._begin(time, box, seen.colours[column].tolist())
                owners[column].motionless = not arrived
        unseen = np.reshape([expected_box(track, time) for track in waiting if track.end < time], (-1, 4))
        merged = (geometry.intersection(seen.boxes, unseen) / geometry.area(unseen)).max(axis=1, initial=0)
        for column, track in owners.items():
            self._offer(track, seen, column, size, merged[column])

    def _is_interpolated(self, track: Track, moment: FrameState) -> bool:
        box = track.box * geometry.twice(moment.frame.size)
        return bool(moment.interpolated) and bool((geometry.iou(box[None], boxes_of(moment.interpolated)) > 0.3).any())

    def _hold(self, track: Track, moment: FrameState, *, may_lose: bool = True) -> None:
        """Keep an undetected track in place if its box shows no motion, unless the detector keeps missing it."""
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
        """Mark a track as having moved if there is motion inside its box and little around it.

        A passer-by or a change of lighting would show around the box too.
        """
        if not track.motionless or touched or (inside := moment.motion.share(track.box)) < NEW_TRACK_CHANGED_SHARE / 2:
            return
        around = geometry.padded(track.box, np.array([1.0, 0.3]) * (track.box[2:] - track.box[:2])).clip(0, 1)
        if inside * geometry.area(track.box) > 0.75 * moment.motion.share(around) * geometry.area(around):
            nearby = [each.box for each in self.tracks if each is not track and not each.motionless]
            track.motionless = bool(geometry.intersection(np.reshape(nearby, (-1, 4)), around[None]).any())

    def _offer(self, track: Track, seen: FrameDetections, column: int, size: tuple[int, int], merged: float) -> None:
        """Offer a detection as a view of its track, with a quality score.

        `merged` is the largest share of an undetected person's predicted box that lies inside this one.
        """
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
        """Whether a track is so brief and so occluded that it is probably a limb of somebody else.

        Below two frames a second none is, since a real walk may then last only one frame.
        """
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
        """End every track, and return those that are not glimpses."""
        finished = [track for track in self.tracks if track.visible or not self._is_glimpse(track)]
        self.tracks = []
        return finished
