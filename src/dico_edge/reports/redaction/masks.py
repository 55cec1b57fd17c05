"""Which parts of a frame stay sharp: a rough outline of the subject, less the parts where somebody else may show.

The detector gives only a box for a person, so a head is taken to be at the middle of its top edge. Sizes are in
statures. A stature is the height that a person would have if all of them were in view and upright.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dico_edge.imaging import boxes as geometry


class BodyPart(NamedTuple):
    """A box about a person's middle. Its top and bottom are measured down from the top of their own box."""

    half_width: float
    top: float
    bottom: float


# What is shown round the subject's head. Smaller cuts a head that leans, and larger shows anybody undetected behind it.
SHOWN_HEAD = BodyPart(0.18, -0.13, 0.22)
# The part of that which the subject's head nearly fills. It stays sharp even if somebody is behind it.
SOLID_HEAD = BodyPart(0.09, -0.06, 0.16)
# Somebody else's blurred head that reaches this part puts the moment in doubt. Larger flags more of a clip.
WATCHED_HEAD = BodyPart(0.1, -0.07, 0.17)
# What is blurred round anybody else's head. Smaller shows the edge of a face, and larger hides more of the subject.
HIDDEN_HEAD = BodyPart(0.12, -0.05, 0.2)
# The part of that which is blurred even over the subject's head, if they are surely there, and no more than this many
# statures behind. Of two people so close, the boxes do not say who is nearer.
FRONT_HEAD, LEVEL_STATURES = BodyPart(0.05, 0, 0.14), 0.12
TORSO, LEGS = BodyPart(0.22, 0.15, 1), BodyPart(1, 0.45, 1)  # What is shown of the subject's body.
# Somebody whose feet are lower in the picture than the subject's by this much is clearly in front, and as much
# higher is clearly behind.
IN_FRONT_STATURES = 0.1
# Two people are taken to have merged when their boxes have this IoU, and their heads are this near, across and down.
# The detector may then give either one's box to the other. Wider limits blur the subject for more of each crossing.
_MERGED_IOU, _MERGED_ACROSS, _MERGED_DOWN = 0.45, 0.07, 0.15
# Width over height: the most for a whole person, the usual for one whom the frame's bottom cuts off, and the usual.
_WIDEST_ASPECT, _CUT_OFF_ASPECT, _USUAL_ASPECT = 0.65, 0.45, 0.36
Stroke = tuple[np.ndarray, bool]  # A box, and whether it is painted sharp or blurred.


@dataclass(frozen=True)
class Figure:
    """A person's box in pixels, with the places of their parts."""

    box: np.ndarray
    stature: float
    middle: float

    @staticmethod
    def of(box: np.ndarray, size: tuple[int, int]) -> "Figure":
        width, height = box[2:] - box[:2]
        at_left, _, at_right, at_bottom = geometry.at_edge((box / geometry.twice(size)).clip(0, 1))
        stature = max(height, width / (_CUT_OFF_ASPECT if at_bottom else _WIDEST_ASPECT))
        outside = max(0.0, _USUAL_ASPECT * stature - width) * (int(at_right) - int(at_left))
        return Figure(box, stature, (box[0] + box[2] + outside) / 2)

    def part(self, part: BodyPart) -> np.ndarray:
        corners = np.array([-part.half_width, part.top, part.half_width, part.bottom]) * self.stature
        return corners + geometry.twice((self.middle, self.box[1]))

    def inside(self, part: BodyPart) -> np.ndarray:
        """A part, as far as it lies in the person's box."""
        return self.part(part).clip(geometry.twice(self.box[:2]), geometry.twice(self.box[2:]))

    def nearer_than(self, other: "Figure") -> float:
        """How much lower in the picture this person's feet are, in the other's statures."""
        return float((self.box[1] + self.stature) - (other.box[1] + other.stature)) / other.stature


def outline(subject: Figure) -> list[Stroke]:
    return [(part, True) for part in (subject.part(SHOWN_HEAD), subject.inside(TORSO), subject.inside(LEGS))]


def has_merged(subject: Figure, other: Figure) -> bool:
    """Whether somebody's box is so like the subject's that the two may have been swapped."""
    return bool(
        abs(other.middle - subject.middle) < _MERGED_ACROSS * subject.stature
        and abs(other.box[1] - subject.box[1]) < _MERGED_DOWN * subject.stature
        and geometry.iou(subject.box[None], other.box[None])[0, 0] > _MERGED_IOU
    )


def outline_among(subject: Figure, sure: Sequence[Figure], unsure: Sequence[Figure] = ()) -> list[Stroke]:
    """The boxes to paint, in order, on a frame that begins all blurred. `unsure` are those who may not be there."""
    others = [*sure, *unsure]
    return [
        *outline(subject),
        *((each.part(HIDDEN_HEAD), False) for each in others),
        *((each.box, False) for each in others if each.nearer_than(subject) > IN_FRONT_STATURES),
        (subject.part(SOLID_HEAD), True),
        *((each.part(FRONT_HEAD), False) for each in sure if each.nearer_than(subject) > -LEVEL_STATURES),
    ]


def may_show_a_head(subject: Figure, others: Sequence[Figure]) -> bool:
    """Whether somebody's head is so near the subject's that the blur cannot be trusted to part them."""
    heads = np.reshape([each.part(HIDDEN_HEAD) for each in others], (-1, 4))
    return bool(geometry.intersection(subject.part(WATCHED_HEAD)[None], heads).any())
