"""Finding everybody in some seconds of footage, with two calls of the detector.

The first looks at what moved in one frame of each second, the key frame. The second looks again where the first was
too close or too far, and at arrivals and crossings between the key frames. Somebody who walks alone is carried from one
key frame to the next. Boxes here are in the frame's pixels.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from dico_edge.footage.finding import Detection, Finding, Moment, boxes_of, find
from dico_edge.footage.looks import SMALLEST_PERSON, Look, Viewer
from dico_edge.footage.motion import ARMS, FIDGET
from dico_edge.footage.sheets import Sheets
from dico_edge.imaging import boxes as geometry

REMEMBERED_PEOPLE = 200
TOO_SMALL = 0.68  # Of the height at which people are meant to be shown. Under this, look again.
FAR = 0.9  # A look that was shrunk more than this, and found nobody, may have missed a group of small people.
STRIDE = 1.3  # In their own heights, the farthest that somebody is carried.
STANDING = 0.15  # And the farthest for somebody whom the frame cuts off, whose box does not move as they do.
ALONE = np.array([0.3, 0.12])  # Around a carried box, in its heights. All that moved must lie within this.
PART, WHOLE = 0.6, 0.85  # A blob within something, by its share of the height: a fidget, a stir, or a step.
REMEMBERED_THINGS = 64
VAIN_LOOKS = 3  # After this many at one small spot that showed nobody, it is a clock or a lamp.
VAIN_SPOTS = 32
VAIN_HEIGHT = 0.08  # Of the frame.


@dataclass
class Scene:
    """What earlier stretches have taught about a camera's view."""

    people: list[list[float]] = field(default_factory=list)  # Recent boxes.
    vain: list[list[float]] = field(default_factory=list)  # A box and a count.

    def learn(self, moment: Moment, confident: float) -> None:
        boxes = boxes_of([person for person in moment.people() if person.score >= confident])
        whole = ~geometry.at_edge(boxes / geometry.twice(moment.frame.size)).any(axis=1)
        self.people = [*self.people, *boxes[whole].round().tolist()][-REMEMBERED_PEOPLE:]
        for finding in moment.findings:
            spot = finding.look.focus
            if geometry.heights(spot) <= VAIN_HEIGHT * moment.frame.size[1] and not finding.clipped:
                known = self._at(spot)
                self.vain = [each for each in self.vain if each is not known]
                if not finding.people:
                    self.vain = [*self.vain, [*spot.round().tolist(), 1 + (known[4] if known else 0)]][-VAIN_SPOTS:]

    def _at(self, blob: np.ndarray) -> list[float] | None:
        overlaps = geometry.iou(blob[None], np.reshape(self.vain, (-1, 5))[:, :4])[0]
        return self.vain[overlaps.argmax()] if overlaps.max(initial=0) >= 0.5 else None

    def is_vain(self, blob: np.ndarray) -> bool:
        known = self._at(blob) if self.vain else None
        return known is not None and known[4] >= VAIN_LOOKS

    def has_others_over(self, box: np.ndarray, own: int) -> bool:
        """Whether somebody else's box has lately covered most of this one. Up to `own` of the boxes are its owner's."""
        earlier = np.reshape(self.people, (-1, 4))
        over = earlier[geometry.intersection(earlier, box[None])[:, 0] > 0.6 * geometry.area(box)]
        return len(over) > own or bool((geometry.heights(over) > 1.3 * geometry.heights(box)).any())

    def tall_in(self, blob: np.ndarray) -> float:
        """How tall the smallest people in a blob are likely to be."""
        height, earlier = float(geometry.heights(blob)), np.reshape(self.people, (-1, 4))
        there = earlier[geometry.holds(blob, np.hstack([geometry.centre(earlier)] * 2))]
        if not len(there):
            return height
        usual = float(np.sort(geometry.heights(there))[len(there) // 4])
        # A blob far smaller than the people before it may be a distant person, and not a part of a near one.
        return height if height < 0.55 * usual else usual


def _touching(people: Sequence[Detection], box: np.ndarray) -> list[Detection]:
    shared = geometry.intersection(boxes_of(people), box[None])[:, 0]
    return [person for person, area in zip(people, shared, strict=True) if area > 0]


def _arms(boxes: np.ndarray) -> np.ndarray:
    return ARMS * (boxes[..., 2:] - boxes[..., :2])


class _Thing(NamedTuple):
    """Where something last moved."""

    box: np.ndarray
    looked_at: bool


class Stretch:
    """`moments` are frames of one size, of which the last is a key frame. `present` were in view before the first."""

    def __init__(
        self, sheets: Sheets, scene: Scene, moments: list[Moment], present: list[Detection], began: float
    ) -> None:
        self._sheets, self._scene, self._moments = sheets, scene, moments
        self._present, self._began = present, began
        self._size = geometry.twice(moments[0].frame.size)
        self._put_off: dict[Moment, np.ndarray] = {}
        self._viewer = Viewer(sheets, moments[0].frame.size)

    def search(self, doubted: np.ndarray) -> None:
        """Fill in each moment's findings. `doubted` are boxes to look at whether or not they moved."""
        wanted = self._first_looks(doubted)
        find(self._sheets, wanted)
        for key, _ in wanted:
            self._scene.learn(key, self._sheets.spec.confident)
        find(self._sheets, self._second_looks())

    def _first_looks(self, doubted: np.ndarray) -> list[tuple[Moment, list[Look]]]:
        """Where something large has stopped is looked at once. Small changes there wait for what that shows."""
        wanted: list[tuple[Moment, list[Look]]] = []
        things = [_Thing(box, False) for box in doubted] + [_Thing(person.box, True) for person in self._present]
        for moment in self._moments:
            blobs, known = self._blobs(moment), np.reshape([thing.box for thing in things], (-1, 4))
            share = geometry.heights(blobs)[:, None] / geometry.heights(known)
            inside = geometry.holds(geometry.padded(known, _arms(known)), blobs[:, None]) & (share < WHOLE)
            is_part, stirred = inside.any(axis=1), (inside & (share >= PART)).any(axis=0)
            moved = ((geometry.intersection(blobs, known) > 0) & ~inside & (share >= PART)).any(axis=0)
            things = [
                _Thing(thing.box, thing.looked_at and not stirs)
                for thing, stirs, gone in zip(things, stirred, moved, strict=True)
                if not gone
            ]
            things += [_Thing(blob, False) for blob in blobs[~is_part]]
            if moment.is_key:
                self._put_off[moment] = blobs[is_part]
                boxes = np.reshape([thing.box for thing in things if not thing.looked_at], (-1, 4))
                wanted.append((moment, self._viewer.at_all(boxes, [self._scene.tall_in(box) for box in boxes])))
                things = [_Thing(thing.box, True) for thing in things][-REMEMBERED_THINGS:]
        return wanted

    def _blobs(self, moment: Moment) -> np.ndarray:
        return np.reshape([blob for blob in moment.motion.blobs if not self._scene.is_vain(blob)], (-1, 4))

    def _second_looks(self) -> list[tuple[Moment, list[Look]]]:
        wanted, before, began = [], self._present, self._began
        between: list[Moment] = []
        for moment in self._moments:
            if not moment.is_key:
                between.append(moment)
                continue
            unmoved = [
                person
                for person in before
                if all(each.motion.share(person.box / self._size) < FIDGET for each in (*between, moment))
                and not moment.looked_at(person.box)
            ]
            after, ended = moment.people() + unmoved, moment.frame.time
            again = [look for finding in moment.findings for look in self._again(moment, finding, before)]
            put_off = [blob for blob in self._put_off[moment] if not moment.looked_at(blob)]
            wanted.append((moment, again + self._looks_at(moment, put_off, after)))
            times = [began, *(each.frame.time for each in between)]
            for each, previous in zip(between, times, strict=False):
                shares = [(time - began) / (ended - began) for time in (previous, each.frame.time)]
                left = [blob for blob in self._blobs(each) if not self._carry(each, blob, before, after, shares)]
                wanted.append((each, self._looks_at(each, left, before + after)))
            before, began, between = after, ended, []
        return wanted

    def _again(self, moment: Moment, finding: Finding, before: list[Detection]) -> list[Look]:
        """Better looks, if this one cut somebody off or showed them too small."""
        look, viewer, confident = finding.look, self._viewer, self._sheets.spec.confident
        if sum(other.look.focus is look.focus for other in moment.findings) > 1:
            return []  # A tile, whose neighbours have what it lacks.
        people = moment.people()
        known = boxes_of(people)
        cut = boxes_of(
            [
                person
                for person in _touching(finding.clipped, look.focus)
                if person.score >= confident
                and not (geometry.intersection(known, person.box[None]) > 0.7 * geometry.area(person.box)).any()
            ]
        )
        part_of = [
            person.box
            for person in _touching(before, look.focus)
            if geometry.heights(person.box) > geometry.heights(look.region) and not _touching(people, person.box)
        ]
        if part_of:
            whole = geometry.union(np.array([look.focus, *part_of]))
            return viewer.around(whole, float(geometry.heights(np.array(part_of)).min()))
        if len(cut):
            tall = float(geometry.heights(cut).max())
            over = np.abs(cut - look.region) < 0.04 * tall
            grown = cut + over * np.array([-0.4, -0.8, 0.4, 0.8]) * tall
            return viewer.around(geometry.union(grown), 1.3 * tall if over[:, 1::2].any() else tall)
        shown = viewer.person_pixels / look.zoom
        if shown <= SMALLEST_PERSON:
            return []
        small = [person for person in finding.people if person.shown < TOO_SMALL * viewer.person_pixels]
        if small:
            tall = float(geometry.heights(boxes_of(small)).min())
            closer = viewer.around(look.focus, tall)
        elif finding.is_empty and look.zoom < FAR:
            closer = viewer.around(look.focus, shown / 2.5)
        else:
            return []
        return [each for each in closer if each.zoom > 1.25 * look.zoom]

    def _looks_at(self, moment: Moment, blobs: list[np.ndarray], people: list[Detection]) -> list[Look]:
        """Looks that suit the people who are known to be near. Their fidgets need none."""
        boxes, talls = [], []
        for blob in blobs:
            others = boxes_of(_touching(people, blob))
            around = others[geometry.holds(geometry.padded(others, _arms(others)), blob)]
            if any(moment.motion.share(box / self._size) < FIDGET / 2 for box in around):
                continue
            larger = others[geometry.heights(others) > 1.2 * geometry.heights(blob)]
            boxes.append(geometry.union(np.vstack([blob, larger])))
            whole = others[~geometry.at_edge(others / self._size).any(axis=1)]
            known = np.vstack([whole, larger])
            talls.append(float(geometry.heights(known).min()) if len(known) else self._scene.tall_in(blob))
        return self._viewer.at_all(np.reshape(boxes, (-1, 4)), talls)

    def _carry(
        self, moment: Moment, blob: np.ndarray, before: list[Detection], after: list[Detection], shares: list[float]
    ) -> bool:
        """Place somebody on a straight walk between two key frames, if that accounts for a blob and they are alone.

        `shares` say how far along that walk the last frame and this one are.
        """
        near = geometry.padded(blob, np.array([0.35, 0.1]) * geometry.heights(blob))
        were, will_be = _touching(before, near), _touching(after, near)
        if len(were) != 1 or len(will_be) != 1 or were[0] is will_be[0]:
            return False
        ends = boxes_of(were + will_be)
        tall = float(geometry.heights(ends).max())
        stride = np.hypot(*np.diff(geometry.centre(ends), axis=0)[0])
        if geometry.heights(ends).min() < 0.8 * tall or stride > STRIDE * tall:
            return False
        if stride > STANDING * tall and geometry.at_edge(ends / self._size).any():
            return False
        previous, box = (ends[0] + share * (ends[1] - ends[0]) for share in shares)
        if not geometry.holds(geometry.padded(geometry.union(np.array([previous, box])), ALONE * tall), blob):
            return False
        moment.carried.append(replace(will_be[0], box=box, shown=0.0))
        return True
