"""Checking with the image encoder that a track still shows the subject, after each crossing and each gap."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from dico_edge.imaging import boxes as geometry
from dico_edge.reports.redaction.tracking import OneWayTracker

Place = tuple[float, np.ndarray]  # A time and a box.
LogOdds = Callable[[float, np.ndarray], float]  # That the person at a place is the subject.
SURE_LOG_ODDS = 2.5  # Strangers in similar coats stay under this. Higher encodes more crops.
# The least log-odds for the subject at about the size of their best view, and at half or twice that, when they look
# less like it. Lower follows strangers, and higher blurs the subject.
LEAST_LOG_ODDS, _SIZE_FACTORS = (-1.0, -3.0), (1.3, 2.0)
CROSSED_ALLOWANCE = 2.0  # How much lower the bar is for a crop that holds somebody else too.
RIVAL_LEAD = 1.0  # A neighbour whose log-odds are higher by this is the subject, and the tracks have been swapped.
MOST_RIVALS, RIVAL_HEIGHT_FACTOR = 2, 1.4  # The nearest neighbours of about the same height are compared.
# Between checks: in a crowd, and once clear of it. Shorter finds a swap sooner, and encodes more crops.
CROSSED_CHECK_SECONDS, CLEAR_CHECK_SECONDS = 1.5, 0.5


@dataclass(frozen=True)
class Verified:
    rows: int  # How many of the track's first rows show the subject.
    rival: Place | None  # Where the subject really is, if the track has passed to a neighbour.


class IdentityCheck:
    def __init__(self, log_odds: LogOdds, view_height: float, size: tuple[int, int], plausible: float) -> None:
        self._log_odds, self._view_height, self._size, self._plausible = log_odds, view_height, size, plausible

    def lead(self, time: float, box: np.ndarray) -> float:
        """How far the person at a place is above the bar for being the subject. Negative is somebody else."""
        return self._log_odds(time, box) - self._bar(box)

    def _bar(self, box: np.ndarray) -> float:
        change = abs(np.log(max(float(geometry.heights(box)), 1) / max(self._view_height, 1)))
        return float(np.interp(change, np.log(_SIZE_FACTORS), LEAST_LOG_ODDS))

    def _better_neighbour(self, tracker: OneWayTracker, time: float, box: np.ndarray, own: float) -> Place | None:
        tracks = (each for each in tracker.others if each.best_score >= self._plausible)
        boxes = np.reshape([row[1:] for each in tracks for row in each.rows if row[0] == time], (-1, 4))
        boxes = boxes[np.abs(np.log(geometry.heights(boxes) / geometry.heights(box))) < np.log(RIVAL_HEIGHT_FACTOR)]
        nearest = np.argsort(np.linalg.norm(geometry.centre(boxes) - geometry.centre(box), axis=1))[:MOST_RIVALS]
        for rival in boxes[nearest]:
            if self._log_odds(time, rival) > max(own + RIVAL_LEAD, self._bar(rival) + RIVAL_LEAD):
                return time, rival
        return None

    def verify(self, tracker: OneWayTracker) -> Verified:
        rows, crossed = np.array(tracker.subject.rows), tracker.crossed
        is_risky = np.logical_or(crossed, tracker.resumed)
        # Somebody half out of the frame cannot be recognised, so checks end with the last row that shows them whole.
        is_whole = ~geometry.at_edge(rows[:, 1:] / geometry.twice(self._size))[:, [0, 2]].any(axis=1)
        last_whole = int(np.flatnonzero(is_whole).max(initial=0))

        def passes(place: int, odds: float) -> bool:
            return odds >= self._bar(rows[place, 1:]) - CROSSED_ALLOWANCE * crossed[place]

        # The last row that is sure, the last that has passed a check, and the last that has had one.
        sure = passed = checked = failures = 0
        for place in range(1, last_whole + 1):
            time, box = rows[place, 0], rows[place, 1:]
            wait = CROSSED_CHECK_SECONDS if crossed[place] else CLEAR_CHECK_SECONDS
            if not is_risky[sure + 1 : place + 1].any():
                sure = passed = checked = place
            elif place == last_whole or abs(time - rows[checked, 0]) >= wait:
                checked, odds = place, self._log_odds(time, box)
                if odds < SURE_LOG_ODDS and (rival := self._better_neighbour(tracker, time, box, odds)):
                    return Verified(sure + 1, rival)
                passed, failures = (place, 0) if passes(place, odds) else (passed, failures + 1)
                if passed == place and (odds >= SURE_LOG_ODDS or not crossed[place]):
                    sure = place
                if failures == 2:  # One poor crop, of somebody half hidden, proves nothing.
                    break
        while checked - passed > 2:  # Bisect, to find where the subject was lost.
            middle = (passed + checked) // 2
            is_subject = passes(middle, self._log_odds(rows[middle, 0], rows[middle, 1:]))
            passed, checked = (middle, checked) if is_subject else (passed, middle)
        while last_whole <= passed < len(rows) - 1 and not tracker.resumed[passed + 1]:
            passed += 1
        return Verified(passed + 1, None)
