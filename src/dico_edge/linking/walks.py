"""Whether one sighting carries on another: across a cut, into a recorder's next file, or after being hidden."""

import math
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from dico_edge.linking.appearances import Appearance, End

# Distances are in the person's own height, evidence in nats, and differences of look as `Looks` gives them.
LONGEST_GAP = 6.0  # Seconds. By then a walker may be anywhere.
LONGEST_OVERLAP = 4.0  # Recorders repeat a few seconds at the start of a file.
NAME_ROUNDING = 1.0  # A file's time is known to the second.
FILE_OPENING = 1.0  # Somebody first seen this soon was there when the file began.
SPREAD, DRIFT, UNPACED_DRIFT = 0.2, 0.25, 0.5  # Of where they are expected: at once, and more for each second.
SIZE_SPREAD, TURN_SPREAD = 0.2, 0.9
FARTHEST = 3.0  # Spreads from where they are expected. No likeness makes up for more.
PERFECT, NEW_FILE, LEFT_VIEW, CUT = 6.0, 2.0, -2.0, 100.0
LOOK_WEIGHT, CLEAREST_LOOK = 4.0, 0.4
# A tracker that let go of somebody and took up the same place at once had seen two people, unless they look the same.
MOST_DIFFERENT_CUT, MOST_DIFFERENT_FILE, MOST_DIFFERENT_HIDDEN, MOST_DIFFERENT_LET_GO = 3.0, 2.0, 1.2, 0.7
LET_GO_SECONDS = 0.5
ENOUGH = 2.0  # Lower joins strangers who pass where somebody vanished; higher gives one walk several rows.
LEAD = 1.5  # Over every other way to carry either of them on.
_SHAPE = 0.4  # A person's width over their height. Paths do not say how wide their frame is.


class Step(NamedTuple):
    """Some evidence that the sighting `later` carries on the sighting `earlier`."""

    earlier: Appearance
    later: Appearance
    evidence: float


def _apart(across: float, down: float, left: End, right: End) -> float:
    return 2 * math.hypot(_SHAPE * across / (left.width + right.width), down / (left.height + right.height))


def _by_place(gone: End, come: End, gap: float, unseen: float) -> float:
    """`unseen` is for how many seconds of the gap they may have changed course."""
    paced = gone.paced + come.paced
    pace_x = (gone.paced * gone.pace_x + come.paced * come.pace_x) / max(paced, 0.5)
    pace_y = (gone.paced * gone.pace_y + come.paced * come.pace_y) / max(paced, 0.5)
    miss = _apart(come.x - gone.x - pace_x * gap, come.y - gone.y - pace_y * gap, gone, come)
    spread = SPREAD + unseen * (DRIFT + UNPACED_DRIFT * max(0.0, 1 - paced))
    if miss > FARTHEST * spread:
        return -math.inf
    turn = gone.paced * come.paced * _apart(come.pace_x - gone.pace_x, come.pace_y - gone.pace_y, gone, come)
    growth = math.log(come.height / gone.height) / SIZE_SPREAD
    doubts = (miss / spread) ** 2 / 2 + 2 * math.log1p((turn / TURN_SPREAD) ** 2) + math.log1p(growth**2)
    return PERFECT - 2 * math.log(spread / SPREAD) - doubts


def evidence(earlier: Appearance, later: Appearance, difference: float) -> float:
    """For two sightings of one camera and clock. It is minus infinity where the one cannot carry on the other."""
    gone, come, gap = earlier.last, later.first, later.begins - earlier.ends
    if earlier.still or later.still or gap > LONGEST_GAP:
        return -math.inf
    if earlier.source == later.source and gap <= 0:
        is_cut = (
            gap == 0 and earlier.begins < later.begins and _apart(come.x - gone.x, come.y - gone.y, gone, come) < 0.02
        )
        return CUT if is_cut and difference <= MOST_DIFFERENT_CUT else -math.inf
    by_look = -LOOK_WEIGHT * math.log(max(difference, CLEAREST_LOOK))
    if earlier.source == later.source:
        if difference > (MOST_DIFFERENT_LET_GO if gap < LET_GO_SECONDS else MOST_DIFFERENT_HIDDEN):
            return -math.inf
        return _by_place(gone, come, gap, gap) + by_look + LEFT_VIEW * gone.at_edge * come.at_edge
    opens_file = later.start <= FILE_OPENING
    follows = earlier.begins - earlier.start < later.begins - later.start and gap >= -LONGEST_OVERLAP * opens_file
    if not follows or difference > (MOST_DIFFERENT_FILE if opens_file else MOST_DIFFERENT_HIDDEN):
        return -math.inf
    slips = (share * NAME_ROUNDING for share in (-1, -0.5, 0, 0.5, 1))
    unseen = gap if gap > 0 else min(-gap, NAME_ROUNDING)  # In an overlap they are in view twice, and must agree.
    by_place = max(_by_place(gone, come, gap + slip, unseen) - abs(slip) for slip in slips)
    return by_place + by_look + (NEW_FILE if opens_file else LEFT_VIEW * gone.at_edge * come.at_edge)


class Steps:
    """Some steps, which compete. To judge one takes every other within two sightings of it."""

    def __init__(self, steps: Iterable[Step]) -> None:
        self._from: dict[int, list[Step]] = defaultdict(list)
        self._to: dict[int, list[Step]] = defaultdict(list)
        for step in steps:
            self._from[step.earlier.key].append(step)
            self._to[step.later.key].append(step)

    def _rivals(self, step: Step) -> list[Step]:
        """Those that would carry either of them on as somebody else."""
        onward = [other for other in self._from[step.earlier.key] if other.later.is_beside(step.later)]
        return onward + [other for other in self._to[step.later.key] if other.earlier.is_beside(step.earlier)]

    def _is_beaten(self, step: Step) -> bool:
        return any(other.evidence >= step.evidence + LEAD for other in self._rivals(step))

    def holds(self, step: Step) -> bool:
        """Whether it is good, and each of its rivals clearly loses to it or to another."""
        return step.evidence >= ENOUGH and all(map(self._is_beaten, self._rivals(step)))
