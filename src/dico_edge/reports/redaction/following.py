"""Deciding where the subject is throughout a clip, and who is near them.

The subject is the person in the sighting's best view, which is the picture that the operator chose them by. They are
tracked both ways from that frame. A stored path may pass from one person to another, so it only says where to look for
them again once they are lost. After a crossing, a gap or such a find, the image encoder checks that it is still they.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice, takewhile

import numpy as np

from dico_edge.imaging import boxes as geometry
from dico_edge.reports.redaction.detecting import DUPLICATE_IOU, PeopleFinder
from dico_edge.reports.redaction.identity import IdentityCheck, LogOdds, Place
from dico_edge.reports.redaction.sampling import SAME_FRAME_SECONDS
from dico_edge.reports.redaction.tracking import COAST_SECONDS, OneWayTracker

SEARCH_SECONDS = 1.0  # Between the frames in which a lost subject is looked for on the stored path.
MIN_SEED_IOU = 0.5  # Between a stored box and the detection that is taken for the same person.
RETRIES_AT_VIEW = 3  # The nearest frames that are tried if the detector misses the subject in the best view's own.
# Of those who appear where the subject was lost, this many are checked, if their height is within this factor.
MOST_NEWCOMERS, NEWCOMER_HEIGHT_FACTOR = 3, 1.6


@dataclass(frozen=True)
class Bystander:
    path: np.ndarray
    is_faint: bool  # Every detection of them was, so they may be a part of somebody else.


@dataclass(frozen=True)
class Followed:
    """Boxes are in pixels of a sampled frame, and each row of a path is a time and a box."""

    subject: np.ndarray  # A path, with a row for each sampled frame in which they were surely found.
    others: list[Bystander]


def _newcomers(tracker: OneWayTracker, last_row: np.ndarray, plausible: float) -> list[np.ndarray]:
    """The paths of those who appeared near the subject soon after they were lost, the nearest first."""
    began, (lost, *box) = tracker.subject.rows[0][0], last_row
    height, near = geometry.heights(np.array(box)), []
    for track in tracker.others:
        first = np.array(track.rows[0])
        waited = abs(first[0] - began) - abs(lost - began)
        away = np.linalg.norm(geometry.centre(first[1:]) - geometry.centre(np.array(box))) / height
        is_alike = 1 / NEWCOMER_HEIGHT_FACTOR < geometry.heights(first[1:]) / height < NEWCOMER_HEIGHT_FACTOR
        if 0 <= waited <= 2 * COAST_SECONDS and away < 0.3 + waited and is_alike and track.best_score >= plausible:
            near.append((away, np.array(sorted(track.rows))))
    return [path for _, path in sorted(near, key=lambda pair: pair[0])[:MOST_NEWCOMERS]]


class _Follower:
    def __init__(self, finder: PeopleFinder, check: IdentityCheck, times: list[float], stored: np.ndarray) -> None:
        self.subject: dict[float, np.ndarray] = {}
        self.others: list[Bystander] = []
        self._finder, self._check, self._times, self._stored = finder, check, times, stored
        self._found_again: list[Place] = []  # Where the subject has been recognised, but not yet tracked from.

    def try_at(self, place: Place, next_wanted: Iterable[Place], *, is_known: bool) -> None:
        """If the subject is at a place, follow them from there for as long as they can be found."""
        self._track_from(place, next_wanted, is_known)
        while self._found_again:
            time, box = self._found_again.pop()
            self._track_from((time, box), self.nearby(time, np.array([[time, *box]])), is_known=True)

    def nearby(self, time: float, path: np.ndarray) -> Iterator[Place]:
        """A path's places in the other frames, the nearest in time first."""
        for each in sorted(self._times, key=lambda each: abs(each - time))[1:]:
            if each not in self.subject:
                yield each, geometry.box_at(path, each)

    def _track_from(self, place: Place, next_wanted: Iterable[Place], is_known: bool) -> None:
        (time, box), finder = place, self._finder
        if time in self.subject:
            return
        found = finder.around(time, box, next_wanted)
        overlaps = geometry.iou(box[None], found.boxes)[0] * (found.scores >= finder.plausible)
        if overlaps.max(initial=0) < MIN_SEED_IOU:
            return
        detection, index = int(overlaps.argmax()), self._times.index(time)
        if not is_known and self._check.lead(time, found.boxes[detection]) < 0:
            return
        for onward in (self._times[index + 1 :], self._times[:index][::-1]):
            unknown = list(takewhile(lambda each: each not in self.subject, onward))
            tracker = OneWayTracker(finder, time, found, detection)
            tracker.run(unknown, self._stored)
            verified = self._check.verify(tracker)
            rows = np.array(tracker.subject.rows[: verified.rows])
            self.subject |= {row[0]: row[1:] for row in rows}
            self.others += [
                Bystander(np.array(sorted(each.rows)), each.best_score < finder.plausible) for each in tracker.others
            ]
            if verified.rival:
                self._found_again.append(verified.rival)
            elif len(rows) <= len(unknown):
                self._recognise_among(_newcomers(tracker, rows[-1], finder.plausible))

    def _recognise_among(self, paths: list[np.ndarray]) -> None:
        middles = [path[len(path) // 2] for path in paths]
        places = [(row[0], row[1:]) for row in middles if row[0] not in self.subject]
        leads = [self._check.lead(*place) for place in places]
        if max(leads, default=-1) >= 0:
            self._found_again.append(places[int(np.argmax(leads))])

    def bystanders(self) -> Iterator[Bystander]:
        """Somebody who was tracked as a stranger may have proved to be the subject. Those rows are left out."""
        for other in self.others:
            is_subject = [
                time in self.subject and geometry.iou(np.array([box]), self.subject[time][None])[0, 0] > DUPLICATE_IOU
                for time, *box in other.path
            ]
            for rows in np.split(np.arange(len(is_subject)), np.flatnonzero(np.diff(is_subject)) + 1):
                if not is_subject[rows[0]]:
                    yield Bystander(other.path[rows], other.is_faint)


def follow(
    finder: PeopleFinder, log_odds: LogOdds, times: list[float], stored: np.ndarray, view: np.ndarray
) -> Followed:
    """`times` are those of the sampled frames, `stored` is the sighting's path, and `view` its best view's row."""
    check = IdentityCheck(log_odds, float(geometry.heights(view[1:])), finder.size, finder.plausible)
    follower, best = _Follower(finder, check, times, stored), min(times, key=lambda time: abs(time - view[0]))
    # A live sighting's clip has a frame rate of its own, and may lack the very frame of the best view.
    is_view = abs(best - view[0]) <= SAME_FRAME_SECONDS
    box = view[1:] if is_view else geometry.box_at(stored, best)
    follower.try_at((best, box), follower.nearby(best, stored), is_known=is_view)
    places = list(islice(follower.nearby(best, stored), 0 if follower.subject else RETRIES_AT_VIEW))
    tried = [best]
    for time, box in follower.nearby(best, stored):
        if stored[0, 0] <= time <= stored[-1, 0] and np.abs(np.subtract(tried, time)).min() >= SEARCH_SECONDS:
            places.append((time, box))
            tried.append(time)
    for number, place in enumerate(places, start=1):
        follower.try_at(place, (each for each in places[number:] if each[0] not in follower.subject), is_known=False)
    subject = np.reshape([[time, *box] for time, box in sorted(follower.subject.items())], (-1, 5))
    return Followed(subject, list(follower.bystanders()))
