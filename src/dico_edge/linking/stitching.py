"""Tracklet stitching: whether one sighting continues another, by motion and appearance.

A track breaks when it is cut for its length, when a recorder starts its next file, and when the person is occluded.
"""

import math
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from dico_edge.linking.appearances import Appearance, TrackEnd

# Lengths are in the person's own height, and evidence in nats. A "distance" is between two appearance descriptors, as
# `DescriptorSpace.difference` gives it. docs/people.md has the rates that these values give.

# Time.
MAX_GAP_SECONDS = 6.0  # Out of view. After longer a walker may be anywhere, and strangers are joined.
MAX_OVERLAP_SECONDS = 4.0  # Recorders repeat a few seconds at the start of a file. Less splits those walks.
FILE_TIME_ERROR_SECONDS = 1.0  # A file's name gives its time to the second. More loosens the test of position.
FILE_OPENING_SECONDS = 1.0  # Somebody first seen this soon was there when the file began. More takes in newcomers.
TRACK_BREAK_SECONDS = 1.5  # The tracker waits this long, so over a shorter gap it has judged them to be two people.
SHORT_SIGHTING_SECONDS = 3.0  # A shorter one is a fragment, and weak evidence. More leaves real pieces of walks apart.

# The constant-velocity model of where somebody reappears. Wider joins more walks, and more strangers.
POSITION_SIGMA_HEIGHTS = 0.2  # With no gap.
DRIFT_HEIGHTS_PER_SECOND = 0.25  # Added to that for each second out of view.
UNKNOWN_SPEED_DRIFT_HEIGHTS_PER_SECOND = 0.5  # Added too, when the paths are too short to give a speed.
LOG_SIZE_SIGMA = 0.2  # Of the change in their height.
TURN_SIGMA_HEIGHTS_PER_SECOND = 0.9  # Of the change in their velocity.
MAX_MISS_SIGMAS = 3.0  # From the predicted position. Past it, no likeness makes a link.

# The terms of the evidence. Raising one joins more pairs of its kind.
PERFECT_MATCH_NATS = 6.0  # For reappearing at once, just where predicted.
NEW_FILE_NATS = 2.0  # For a track that was broken by the end of a file.
LEFT_VIEW_NATS = -2.0  # For leaving and entering at the frame's edge, as two passers-by do.
FRAGMENT_NATS = -3.0  # For a sighting of one frame, whose course and look say little. It fades as the sighting lasts.
CUT_NATS = 100.0  # For the two parts of a track that was cut for its length, which nothing may outweigh.
APPEARANCE_WEIGHT_NATS = 4.0  # Times minus the log of the distance. More trusts clothes over motion.
MIN_COUNTED_DISTANCE = 0.4  # A closer likeness counts for no more. Lower lets a uniform outweigh motion.

# The most that two parts of one walk may differ in appearance. Higher joins strangers; lower splits a person who turns.
MAX_DISTANCE_ACROSS_CUT = 3.0
MAX_DISTANCE_ACROSS_FILES = 2.0
MAX_DISTANCE_AFTER_OCCLUSION = 1.2
MAX_DISTANCE_AFTER_TRACK_BREAK = 0.7

# The decision.
MIN_EVIDENCE_NATS = 2.0  # Lower joins strangers who pass where somebody vanished; higher gives one walk several rows.
MIN_LEAD_NATS = 2.5  # Over every rival link. Lower guesses between two people who cross; higher joins neither.
_PERSON_ASPECT_RATIO = 0.4  # Width over height. It stands in for the frame's own shape, which paths do not give.


class CandidateLink(NamedTuple):
    """A candidate link: the evidence, in nats, that the sighting `later` continues the sighting `earlier`."""

    earlier: Appearance
    later: Appearance
    evidence: float


def _apart(across: float, down: float, left: TrackEnd, right: TrackEnd) -> float:
    return 2 * math.hypot(
        _PERSON_ASPECT_RATIO * across / (left.width + right.width), down / (left.height + right.height)
    )


def _by_place(gone: TrackEnd, come: TrackEnd, gap: float, unseen: float) -> float:
    """`unseen` is for how many seconds of the gap they may have changed course."""
    paced = gone.paced + come.paced
    pace_x = (gone.paced * gone.pace_x + come.paced * come.pace_x) / max(paced, 0.5)
    pace_y = (gone.paced * gone.pace_y + come.paced * come.pace_y) / max(paced, 0.5)
    miss = _apart(come.x - gone.x - pace_x * gap, come.y - gone.y - pace_y * gap, gone, come)
    spread = POSITION_SIGMA_HEIGHTS + unseen * (
        DRIFT_HEIGHTS_PER_SECOND + UNKNOWN_SPEED_DRIFT_HEIGHTS_PER_SECOND * max(0.0, 1 - paced)
    )
    if miss > MAX_MISS_SIGMAS * spread:
        return -math.inf
    turn = gone.paced * come.paced * _apart(come.pace_x - gone.pace_x, come.pace_y - gone.pace_y, gone, come)
    growth = math.log(come.height / gone.height) / LOG_SIZE_SIGMA
    doubts = (
        (miss / spread) ** 2 / 2 + 3 * math.log1p((turn / TURN_SIGMA_HEIGHTS_PER_SECOND) ** 2) + math.log1p(growth**2)
    )
    return PERFECT_MATCH_NATS - 2 * math.log(spread / POSITION_SIGMA_HEIGHTS) - doubts


def evidence(earlier: Appearance, later: Appearance, difference: float) -> float:
    """For two sightings of one camera and clock. It is minus infinity where the one cannot carry on the other."""
    gone, come, gap = earlier.last, later.first, later.begins - earlier.ends
    if earlier.still or later.still or gap > MAX_GAP_SECONDS:
        return -math.inf
    if earlier.source == later.source and gap <= 0:
        is_cut = (
            gap == 0 and earlier.begins < later.begins and _apart(come.x - gone.x, come.y - gone.y, gone, come) < 0.02
        )
        return CUT_NATS if is_cut and difference <= MAX_DISTANCE_ACROSS_CUT else -math.inf
    by_appearance = -APPEARANCE_WEIGHT_NATS * math.log(max(difference, MIN_COUNTED_DISTANCE))
    if earlier.source == later.source:
        if difference > (MAX_DISTANCE_AFTER_TRACK_BREAK if gap < TRACK_BREAK_SECONDS else MAX_DISTANCE_AFTER_OCCLUSION):
            return -math.inf
        shortness = max(0.0, 1 - min(each.ends - each.begins for each in (earlier, later)) / SHORT_SIGHTING_SECONDS)
        doubts = LEFT_VIEW_NATS * gone.at_edge * come.at_edge + FRAGMENT_NATS * shortness
        return _by_place(gone, come, gap, gap) + by_appearance + doubts
    opens_file = later.start <= FILE_OPENING_SECONDS
    follows = earlier.begins - earlier.start < later.begins - later.start and gap >= -MAX_OVERLAP_SECONDS * opens_file
    if not follows or difference > (MAX_DISTANCE_ACROSS_FILES if opens_file else MAX_DISTANCE_AFTER_OCCLUSION):
        return -math.inf
    slips = (share * FILE_TIME_ERROR_SECONDS for share in (-1, -0.5, 0, 0.5, 1))
    unseen = (
        gap if gap > 0 else min(-gap, FILE_TIME_ERROR_SECONDS)
    )  # In an overlap they are in view twice, and must agree.
    by_place = max(_by_place(gone, come, gap + slip, unseen) - abs(slip) for slip in slips)
    return by_place + by_appearance + (NEW_FILE_NATS if opens_file else LEFT_VIEW_NATS * gone.at_edge * come.at_edge)


class CandidateLinks:
    """Candidate links that compete for the same sightings. To judge one, it needs all within two sightings of it."""

    def __init__(self, steps: Iterable[CandidateLink]) -> None:
        self._from: dict[int, list[CandidateLink]] = defaultdict(list)
        self._to: dict[int, list[CandidateLink]] = defaultdict(list)
        for step in steps:
            self._from[step.earlier.key].append(step)
            self._to[step.later.key].append(step)

    def _rivals(self, step: CandidateLink) -> list[CandidateLink]:
        """Those that would carry either of them on as somebody else."""
        onward = [other for other in self._from[step.earlier.key] if other.later.is_beside(step.later)]
        return onward + [other for other in self._to[step.later.key] if other.earlier.is_beside(step.earlier)]

    def _is_beaten(self, step: CandidateLink) -> bool:
        return any(other.evidence >= step.evidence + MIN_LEAD_NATS for other in self._rivals(step))

    def holds(self, step: CandidateLink) -> bool:
        """Whether it is good, and each of its rivals clearly loses to it or to another."""
        return step.evidence >= MIN_EVIDENCE_NATS and all(map(self._is_beaten, self._rivals(step)))
