"""Data association: the cost of matching a detection to a track, by position, size and colour, and the assignment.

It does not match by IoU, as SORT does, because at three frames a second a walker's boxes barely overlap. Boxes in this
module are in fractions of the frame.
"""

from dataclasses import dataclass

import numpy as np

from dico_edge.footage.detect.detections import COLOUR_STRIPES, Detection, FrameState, boxes_of, colour_distance
from dico_edge.footage.track.tracks import Track
from dico_edge.imaging import boxes as geometry

# The highest cost that is still a match. Higher joins different people, and lower splits one into several sightings.
MAX_MATCH_COST = 1.9
# Added to the cost of a detection with a low score. Higher loses half-hidden people, and lower follows false boxes.
LOW_CONFIDENCE_COST = 0.35
# How much of a person a cut-off box is assumed to show. Higher trusts the colours and size of such a box more.
TRUNCATED_VISIBLE_SHARE = 0.5
# A box narrower than this, in its own heights, counts as cut off by a door or a post. Higher distrusts people seen side
# on.
MIN_WIDTH_HEIGHTS = 0.24
# Stands in for the colour and size costs as far as a person is occluded. Higher splits tracks at occlusions, and lower
# joins strangers there.
NEUTRAL_APPEARANCE_COST = 0.5
# The weights of colour and size in the cost, where position has 1. Higher splits a track when the lighting or the box
# changes, and lower swaps people who cross.
COLOUR_WEIGHT = 1.0
SIZE_WEIGHT = 0.8
# How far ahead a lost track's movement is extrapolated. Longer loses people who stop behind an obstacle, and shorter
# those who walk on.
MAX_PREDICTION_SECONDS = 1.2
# Added for a hidden track, times the root of its seconds out of view. Higher splits a walk at each obstacle, and lower
# hands the track to whoever comes out from behind.
LOST_COST = 0.6
# Added where a track was leaving by a side of the frame and the detection is further in. Higher splits the walk of
# somebody who turns round there, and lower hands their track to the next who enters.
TURNING_BACK_COST = 1.0
# What one more match is worth, when a track can make room for another by taking its second choice. At
# `MAX_MATCH_COST` the assignment would be optimal, which mixes more people: a false box then shifts a whole group.
FURTHER_MATCH_COST = 1.0
_SIDE_SHARE = 0.02  # A box is at a side of the frame within this share of its width.


@dataclass(frozen=True)
class FrameDetections:
    """A frame's detections as arrays, with how much each is occluded."""

    people: list[Detection]
    boxes: np.ndarray
    colours: np.ndarray
    sure: np.ndarray  # Whether each score is confident.
    touched: np.ndarray  # The share of each box that other people's boxes cover.
    hidden: np.ndarray  # The share that nearer people cover. Feet that are lower in the picture are nearer.
    whole: np.ndarray  # The estimated share of each person that is visible.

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


def expected_box(track: Track, time: float) -> np.ndarray:
    """The track's box at a later time, predicted at constant velocity."""
    across, down = track.velocity or (0.0, 0.0)
    return track.box + np.array([across, down, across, down]) * min(time - track.end, MAX_PREDICTION_SECONDS)


def _turns_back(tracks: list[Track], boxes: np.ndarray, aspect: float) -> np.ndarray:
    """Whether a track that was leaving by a side of the frame would have come back in, as [tracks, boxes]."""
    facts = [(*track.box[::2], (track.velocity or (0, 0))[0], track.tall) for track in tracks]
    left, right, speed, tall = np.reshape(facts, (-1, 4)).T[..., None]
    rightwards = (geometry.centre(boxes)[:, 0] - (left + right) / 2) * aspect / tall  # In their heights.
    from_left = (left < _SIDE_SHARE) & (speed < 0) & ((rightwards > 0.03) | (boxes[:, 0] > 2 * _SIDE_SHARE))
    from_right = (right > 1 - _SIDE_SHARE) & (speed > 0) & ((rightwards < -0.03) | (boxes[:, 2] < 1 - 2 * _SIDE_SHARE))
    return from_left | from_right


def match_costs(tracks: list[Track], time: float, seen: FrameDetections, aspect: float) -> np.ndarray:
    """The cost of matching each track with each detection, as [tracks, detections]. `aspect` is the frame's."""
    expected = np.reshape([expected_box(track, time) for track in tracks], (-1, 4))
    facts = [(time - each.end, each.velocity is not None, each.whole, each.visible, each.tall) for each in tracks]
    elapsed, steady, whole, visible, usual = np.reshape(facts, (-1, 5)).T[..., None]
    heights = geometry.heights(seen.boxes)
    offsets = (geometry.centre(seen.boxes) - geometry.centre(expected)[:, None]) * [aspect, 1]
    distance = np.linalg.norm(offsets, axis=2) / np.maximum(heights, usual)
    # How far from the prediction they may plausibly be, in person heights. Walking covers almost one a second.
    reach = 0.3 + np.where(steady, 0.5, 0.9) * elapsed**0.7
    theirs = np.reshape([track.colours for track in tracks], (-1, 1, 3 * COLOUR_STRIPES))
    appearance = COLOUR_WEIGHT * colour_distance(seen.colours, theirs) + SIZE_WEIGHT * np.abs(np.log(heights / usual))
    # The colours and size of part of a person say little either way.
    trust = np.maximum(np.minimum(seen.whole, whole), TRUNCATED_VISIBLE_SHARE)
    lost = (1 - visible) * LOST_COST * elapsed**0.5
    return (
        distance / reach
        + trust * appearance
        + (1 - trust) * NEUTRAL_APPEARANCE_COST
        + lost
        + TURNING_BACK_COST * _turns_back(tracks, seen.boxes, aspect)
        + LOW_CONFIDENCE_COST * ~seen.sure
    )


def greedy_assignment(costs: np.ndarray) -> dict[int, int]:
    """Map each matched detection (column) to its track (row).

    Pairs are taken cheapest first, and then two are swapped wherever that lowers the total cost. Last, a track takes
    its second choice if that is nearly as good and leaves a good match for a track that had none.
    """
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
    for column, row in list(owners.items()):
        spare_rows = [each for each in range(len(costs)) if each not in owners.values()]
        spare_columns = [each for each in range(costs.shape[1]) if each not in owners]
        if spare_rows and spare_columns:
            heir = spare_rows[costs[spare_rows, column].argmin()]
            second_choice = spare_columns[costs[row, spare_columns].argmin()]
            pair = costs[heir, column], costs[row, second_choice]
            if max(pair) <= MAX_MATCH_COST and sum(pair) < costs[row, column] + FURTHER_MATCH_COST:
                owners[column], owners[second_choice] = heir, row
    return owners
