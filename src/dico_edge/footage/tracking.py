"""Following people from one detection to the next, by place, size and colour.

At three frames a second a walker's boxes barely overlap, so trackers that match on overlap lose them.
"""

import cv2
import numpy as np

from dico_edge.footage.detection import Detections
from dico_edge.footage.tracks import Track, cut_out, view_quality
from dico_edge.imaging import boxes as geometry

LOST_SECONDS = 1.5  # How long a hidden person is waited for. Longer joins strangers who follow each other.
MAX_COST = 1.9  # Higher joins different people; lower splits one person into several sightings.
DOUBT_COST = 0.35  # Added for a box that the detector is not sure of.
CUT_OFF = 0.35  # How whole a box on the border is taken to be.
NEUTRAL_LOOKS = 0.5
GLIMPSE = 0.6  # Somebody seen in one frame alone, and less whole than this, is a limb of another sighting.
COLOUR_WEIGHT, SIZE_WEIGHT = 1.0, 0.8
_STRIPES = 6
_COLOUR_SCALE = np.array([50.0, 14.0, 14.0])  # Lightness varies far more with the light than hue does.


def colours_of(pixels: np.ndarray, box: np.ndarray) -> np.ndarray:
    """The mean Lab colour of each horizontal stripe, down the middle of the box."""
    crop = cut_out(pixels, box)
    quarter = crop.shape[1] // 4
    stripes = cv2.resize(crop[:, quarter : crop.shape[1] - quarter], (1, _STRIPES), interpolation=cv2.INTER_AREA)
    return (cv2.cvtColor(stripes, cv2.COLOR_RGB2LAB)[:, 0] / _COLOUR_SCALE).ravel()


def _centre(boxes: np.ndarray) -> np.ndarray:
    return (boxes[..., :2] + boxes[..., 2:]) / 2


def _hidden_shares(boxes: np.ndarray, sure: np.ndarray) -> np.ndarray:
    """How much of each box is behind somebody else. Whoever's feet are lower in the picture is nearer."""
    in_front = (boxes[None, :, 3] > boxes[:, None, 3] - 0.01) & sure & ~np.eye(len(boxes), dtype=bool)
    return np.minimum((geometry.intersection(boxes, boxes) * in_front).sum(axis=1) / geometry.area(boxes), 1)


def _expected(track: Track, time: float) -> np.ndarray:
    return track.box + np.tile(track.velocity or [0, 0], 2) * min(time - track.end, 1.2)


def _costs(
    track: Track, time: float, boxes: np.ndarray, colours: np.ndarray, whole: np.ndarray, aspect: float
) -> np.ndarray:
    last, elapsed = track.box, time - track.end
    expected = _centre(_expected(track, time))
    heights, height = boxes[:, 3] - boxes[:, 1], last[3] - last[1]
    distance = np.hypot(*((_centre(boxes) - expected) * [aspect, 1]).T) / np.maximum(heights, height)
    # In the person's own heights: walking covers almost one a second.
    reach = 0.3 + (0.5 if track.velocity else 1.3) * elapsed**0.7
    colour = np.linalg.norm((colours - track.colours).reshape(len(boxes), _STRIPES, 3), axis=2).mean(axis=1)
    looks = COLOUR_WEIGHT * colour + SIZE_WEIGHT * np.abs(np.log(heights / height))
    # The colours and size of part of a person say little either way.
    trust = np.maximum(np.minimum(whole, track.whole), CUT_OFF)
    return (
        distance / reach + trust * looks + (1 - trust) * NEUTRAL_LOOKS + (0 if track.visible else 0.25 * elapsed**0.5)
    )


def _continue(track: Track, time: float, box: np.ndarray, colours: np.ndarray, whole: float) -> None:
    velocity = (_centre(box) - _centre(track.box)) / (time - track.end)
    track.velocity = (0.6 * velocity + 0.4 * np.array(track.velocity or velocity)).tolist()
    share = 0.8 if whole > track.most_whole + 0.2 else 0.4 * whole
    track.colours = (share * colours + (1 - share) * np.array(track.colours)).tolist()
    track.visible = True
    track.extend(time, box)


class Tracker:
    def __init__(self, confident: float, crop_size: list[int], fps: float, longest: float) -> None:
        self.tracks: list[Track] = []
        self._confident, self._crop_size, self._longest = confident, crop_size, longest
        self._fps = fps
        self._patience = max(LOST_SECONDS, 1.5 / fps)
        self._begun: tuple[float, int] = (-1.0, 0)

    def visible_boxes(self) -> np.ndarray:
        return np.array([track.box for track in self.tracks if track.visible]).reshape(-1, 4)

    def hold(self, time: float, region: np.ndarray | None = None) -> None:
        """Everybody in view stays where they are, except inside the region that is about to be detected on."""
        for track in self.tracks:
            centre = _centre(track.box)
            looked_at = region is not None and (region[:2] <= centre).all() and (centre <= region[2:]).all()
            if track.visible and not looked_at:
                track.extend(time, track.box)
                track.velocity = None

    def update(self, time: float, pixels: np.ndarray, found: Detections, may_begin: np.ndarray) -> None:
        boxes, scores = found.boxes, found.scores
        sure = scores >= self._confident
        colours = np.array([colours_of(pixels, box) for box in boxes]).reshape(len(boxes), 3 * _STRIPES)
        hidden = _hidden_shares(boxes, sure)
        whole = (1 - hidden) * np.where(geometry.at_edge(boxes).any(axis=1), CUT_OFF, 1)
        held = np.array([track.box for track in self.tracks if track.end == time]).reshape(-1, 4)
        waiting = [track for track in self.tracks if track.end < time]
        aspect = pixels.shape[1] / pixels.shape[0]
        costs = np.array([_costs(track, time, boxes, colours, whole, aspect) for track in waiting])
        costs = costs.reshape(len(waiting), len(boxes)) + np.where(sure, 0, DOUBT_COST)
        owners: dict[int, Track] = {}
        in_view = [track for track in waiting if track.visible]
        for track in waiting:
            track.visible = False
        for flat in np.argsort(costs, axis=None, kind="stable"):
            row, column = divmod(int(flat), len(boxes))
            if costs[row, column] > MAX_COST:
                break
            if not waiting[row].visible and column not in owners:
                owners[column] = waiting[row]
                _continue(waiting[row], time, boxes[column], colours[column], whole[column])
        # A box over somebody who has only just gone missing is most likely them, merged with a passer-by.
        missing = np.array([_expected(track, time) for track in in_view if not track.visible]).reshape(-1, 4)
        may_begin = may_begin & ~(geometry.intersection(boxes, missing) > 0.6 * geometry.area(missing)).any(axis=1)
        for column in np.argsort(boxes[:, 0], kind="stable").tolist():
            is_new = column not in owners and not (geometry.iou(boxes[column][None], held) > 0.5).any()
            if is_new and sure[column] and may_begin[column]:
                owners[column] = self._begin(time, boxes[column], colours[column].tolist())
        for column, track in owners.items():
            track.whole, track.most_whole = float(whole[column]), max(track.most_whole, float(whole[column]))
            track.offer(
                pixels, view_quality(boxes[column], scores[column], hidden[column], pixels.shape), self._crop_size
            )

    def _begin(self, time: float, box: np.ndarray, colours: list[float]) -> Track:
        number = self._begun[1] + 1 if self._begun[0] == time else 0
        self._begun = (time, number)
        track = Track(number, [], colours)
        track.extend(time, box)
        self.tracks.append(track)
        return track

    def take_finished(self, time: float, pixels: np.ndarray | None = None) -> list[Track]:
        """The tracks that are lost. With the frame's pixels, also the first part of each that has grown too long."""
        finished = [track for track in self.tracks if time - track.end > self._patience]
        long = [track for track in self.tracks if pixels is not None and self.is_long(track) and track.end == time]
        self.tracks = [track for track in self.tracks if not any(track is gone for gone in finished + long)]
        for track in long:
            assert pixels is not None
            rest = self._begin(time, track.box, track.colours)
            rest.velocity, rest.whole, rest.most_whole = track.velocity, track.whole, track.most_whole
            rest.offer(pixels, view_quality(track.box, self._confident, 0.5, pixels.shape), self._crop_size)
        return [track for track in finished if not self._is_glimpse(track)] + long

    def _is_glimpse(self, track: Track) -> bool:
        """At a low rate one frame is all that anybody gets, so nobody is dropped."""
        return self._fps >= 2 and len(track.path) == 1 and track.most_whole < GLIMPSE

    def is_long(self, track: Track) -> bool:
        return track.end - track.start >= self._longest

    def take_all(self) -> list[Track]:
        finished, self.tracks = self.tracks, []
        return finished
