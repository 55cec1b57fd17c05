"""A track: one person's path, and the few best views of them. Boxes here are in fractions of the frame."""

import math
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import pairwise

import numpy as np

from dico_edge.footage.detect.detections import colour_distance
from dico_edge.footage.track.crops import View

# How many crops are kept of a track. Each costs one run of the image encoder.
MAX_VIEWS = 3
# Of views closer together than this, only the best is kept. Lower keeps near duplicates, and higher leaves a short
# track with one view.
MIN_VIEW_SPACING_SECONDS = 0.9
# A view below this share of the best view's quality is left out. Lower blurs the pooled embedding.
MIN_VIEW_QUALITY_SHARE = 0.7
# The most that a view's worth rises, as a share of its quality, for showing other colours after a crossing. Lower
# misses swapped identities, and higher keeps poorer views.
CROSSING_VIEW_BONUS = 1.0
# A view's box is compared with the path this long before and after it. Longer marks down more views near a track's
# ends.
BOX_CHECK_SECONDS = 0.7
# A view's colours are compared with those this long before and after it. Shorter misses a slow occlusion.
COLOUR_CHECK_SECONDS = 3.0
# Views after the best must be this tall. Smaller ones cost encoder runs and add no detail.
MIN_EXTRA_VIEW_HEIGHT_PX = 64


@dataclass(eq=False)
class Track:
    """One person, followed through consecutive frames. Resume points store these fields under these names."""

    number: int  # Among the tracks that began in the same frame. The later part of a split has a negative one.
    path: list[list[float]]  # Rows of time, left, top, right and bottom.
    colours: list[float] = field(default_factory=list)
    velocity: list[float] | None = None  # Of the centre, in frames' widths and heights a second.
    visible: bool = True  # Whether they were detected the last time that anything moved there.
    whole: float = 1.0  # How much of the person the last box showed, from 0 to 1.
    most_whole: float = 0.0  # The highest that `whole` has been.
    views: list[View] = field(default_factory=list)  # Best first.
    offered: list[View] = field(default_factory=list)  # Candidates for `views`.
    found: int = 0  # How many times they were detected.
    last_found: float = 0.0  # The time of the last detection.
    misses: int = 0  # How many times the detector has missed them since.
    tall: float = 0.0  # A running average of the box's height.
    crossings: list[list[float]] = field(default_factory=list)  # When each began and ended.
    motionless: bool = False  # There from the start, and never seen to move.

    @property
    def start(self) -> float:
        return self.path[0][0]

    @property
    def end(self) -> float:
        return self.path[-1][0]

    @property
    def box(self) -> np.ndarray:
        return np.array(self.path[-1][1:])

    def extend(self, time: float, box: np.ndarray) -> None:
        row = [time, *np.round(box, 4).tolist()]
        if len(self.path) >= 2 and self.path[-2][1:] == self.path[-1][1:] == row[1:]:
            self.path.pop()  # Standing still takes two rows, however long it lasts.
        self.path.append(row)

    def cross(self, since: float) -> None:
        """Record a crossing from `since` to the end of the path: a time when identities may have been swapped."""
        if self.crossings and self.crossings[-1][1] >= since:
            self.crossings[-1][1] = self.end
        else:
            self.crossings.append([since, self.end])

    def _worth(self, view: View, views: list[View]) -> float:
        """How much a view is worth keeping: its quality, raised if it may show a different person from better views."""
        better = [other for other in views if other.quality > view.quality]
        if not better:
            return np.inf
        unlike = min(self.unlikeness(view, other) for other in better)
        return view.quality * (1 + CROSSING_VIEW_BONUS * min(unlike, 1))

    def crossings_between(self, first: View, second: View) -> list[list[float]]:
        earlier, later = sorted((first.time, second.time))
        return [each for each in self.crossings if each[0] < later and each[1] > earlier]

    def unlikeness(self, first: View, second: View) -> float:
        """The colour distance between two views if a crossing lies between them, and otherwise 0."""
        if not (first.colours and second.colours and self.crossings_between(first, second)):
            return 0.0
        return float(colour_distance(np.array(first.colours), np.array(second.colours)))

    def offer(self, quality: float, height: int, colours: list[float], *, verified: bool) -> None:
        """Add the last box of the path as a candidate for `choose_views`. A `verified` one is not detected again."""
        box = self.path[-1][1:]
        self.offered.append(View(self.end, box, quality, height, patch=None if verified else box, colours=colours))

    def _steadiness(self, aspect: float) -> np.ndarray:
        """A quality factor of at most 1 for each candidate, which is lower for fast motion and for a jittery box."""
        path, times = np.array(self.path), np.array([view.time for view in self.offered])
        before, now, after = (
            np.interp(times + shift, path[:, 0], (path[:, 1] + path[:, 3]) / 2) * aspect
            for shift in (-BOX_CHECK_SECONDS, 0, BOX_CHECK_SECONDS)
        )
        tall = np.interp(times, path[:, 0], path[:, 4] - path[:, 2])
        bend, speed = np.abs(now - (before + after) / 2) / tall, np.abs(after - before) / (2 * BOX_CHECK_SECONDS * tall)
        is_inside = (times - BOX_CHECK_SECONDS >= self.start) & (times + BOX_CHECK_SECONDS <= self.end)
        steady = np.interp(bend, [0.02, 0.14], [1, 0.65]) * np.interp(speed, [0.6, 1.0], [1, 0.8])
        return np.where(is_inside, steady, 0.7)

    def _typicality(self) -> np.ndarray:
        """A quality factor of at most 1 for each candidate, which is lower when its colours differ from its
        neighbours'.

        Colours that come and go belong to something that passed in front.
        """
        if not all(view.colours for view in self.offered):
            return np.ones(len(self.offered))
        times, colours = (np.array([getattr(view, name) for view in self.offered]) for name in ("time", "colours"))
        usual = np.array([np.median(colours[np.abs(times - time) <= COLOUR_CHECK_SECONDS], axis=0) for time in times])
        return np.interp(colour_distance(colours, usual), [0.3, 0.9], [1, 0.4])

    def choose_views(self, aspect: float) -> None:
        """Keep the best candidates, now that the path around them is known. `aspect` is width over height."""
        if not self.offered:
            return
        for view, factor in zip(self.offered, (self._steadiness(aspect) * self._typicality()).tolist(), strict=True):
            view.quality *= factor
            near = [other for other in self.views if view.time - other.time < MIN_VIEW_SPACING_SECONDS]
            is_hopeless = (
                len(self.views) == MAX_VIEWS and view.quality * (1 + CROSSING_VIEW_BONUS) <= self.views[-1].quality
            )
            if is_hopeless or any(view.quality <= other.quality for other in near):
                continue
            views = [other for other in self.views if other not in near] + [view]
            if len(views) > MAX_VIEWS:
                views.remove(min(reversed(views), key=partial(self._worth, views=views)))
            self.views = sorted(views, key=lambda kept: -kept.quality)
        self.offered = []

    def best_views(self) -> list[View]:
        """The best view, and the others that are good and large enough to add to it."""
        best, *rest = self.views
        return [
            best,
            *(
                view
                for view in rest
                if view.quality >= MIN_VIEW_QUALITY_SHARE * best.quality and view.height >= MIN_EXTRA_VIEW_HEIGHT_PX
            ),
        ]

    def split(self, earlier: View, later: View) -> list["Track"]:
        """Split the track between two views that show different people.

        The cut is at the longest crossing between the views or, with none, at the largest jump of the box.
        """
        rows = [row for row in self.path if earlier.time <= row[0] <= later.time]
        leap = max(pairwise(rows), key=lambda pair: math.dist(pair[0][1:], pair[1][1:]), default=None)
        otherwise = (leap[0][0], leap[1][0]) if leap else (earlier.time, later.time)
        began, ended = max(
            self.crossings_between(earlier, later), key=lambda each: each[1] - each[0], default=otherwise
        )
        moment = (max(began, earlier.time) + min(ended, later.time)) / 2
        return [
            replace(
                self,
                number=-1 - self.number - 1000 * round(1000 * self.start) if is_later else self.number,
                path=[row for row in self.path if (row[0] > moment) == is_later],
                views=[view for view in self.views if (view.time > moment) == is_later],
            )
            for is_later in (False, True)
        ]
