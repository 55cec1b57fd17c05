"""Turns evidence into the chance that a statement about a person is true, by Platt scaling and Bayes' rule."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from dico_edge.scoring.vocabulary import packaged

# A child's height over the usual one at that place, from about two years to twelve.
_CHILD_HEIGHTS = (0.5, 0.88)
_TALL_CHILD_SHARE = 0.05  # Of children: those as tall as an adult, who are about half of the eldest year.
_ADULT_SPREAD = 0.075  # The standard deviation of an adult's relative height, as a detector's boxes give it.
_ODD_ADULT_SHARE, _ODD_HEIGHTS = 0.06, (0.4, 1.4)  # Adults whose box is wrong, or who stand on other ground.


def logit(chance: float) -> float:
    return float(np.log(chance / (1 - chance)))


def log_chance(odds: np.ndarray) -> np.ndarray:
    """Turn log-odds into a log-probability (log-sigmoid)."""
    return -np.logaddexp(0, -odds)


@dataclass(frozen=True)
class Belief:
    """What is believed of one statement about each of some people."""

    odds: np.ndarray  # The log-odds that it is true.
    prior: float  # The same before anybody has looked.

    def negated(self) -> "Belief":
        return Belief(-self.odds, -self.prior)


class PlattScaling(NamedTuple):
    """A straight line from evidence to log-odds, for people of whom the share `prior` have the thing."""

    slope: float
    intercept: float
    prior: float

    def belief(self, evidence: np.ndarray) -> Belief:
        return Belief(self.slope * evidence + self.intercept, logit(self.prior))


Calibrations = dict[str, dict[str, PlattScaling]]  # By group, such as "kind", and then by name, such as "hat".
STORED_PREFIX = "fit/"


@cache
def calibrations() -> Calibrations:
    """Read calibration.toml, which is the starter's. What it leaves out cannot be judged."""
    groups = packaged("calibration.toml").items()
    return {group: {name: PlattScaling(*figures) for name, figures in each.items()} for group, each in groups}


def stored_name(group: str, name: str) -> str:
    """The key in a model's `strength` of its own slope and intercept for a claim."""
    return f"{STORED_PREFIX}{group}/{name}"


def calibrations_of(strength: Mapping[str, Sequence[float]]) -> Calibrations:
    """Return a model's own lines, and the starter's where it has none."""

    def own(group: str, name: str, starters: PlattScaling) -> PlattScaling:
        slope, intercept = strength.get(stored_name(group, name), starters[:2])
        return PlattScaling(slope, intercept, starters.prior)

    return {group: {name: own(group, name, each[name]) for name in each} for group, each in calibrations().items()}


def _soft_between(values: np.ndarray, low: float, high: float) -> np.ndarray:
    """The density of an even spread from `low` to `high`, with its ends rounded off."""
    return np.exp(log_chance((values - low) / 0.02) + log_chance((high - values) / 0.02)) / (high - low)


def child_by_height(heights: np.ndarray) -> np.ndarray:
    """Return the log-likelihood ratio of a child to an adult, for some relative heights. It is 0 for NaN."""
    known = np.nan_to_num(heights, nan=1.0).clip(*_ODD_HEIGHTS)
    usual = np.exp(-0.5 * ((known - 1) / _ADULT_SPREAD) ** 2) / (_ADULT_SPREAD * (2 * np.pi) ** 0.5)
    adult = (1 - _ODD_ADULT_SHARE) * usual + _ODD_ADULT_SHARE * _soft_between(known, *_ODD_HEIGHTS)
    child = (1 - _TALL_CHILD_SHARE) * _soft_between(known, *_CHILD_HEIGHTS) + _TALL_CHILD_SHARE * adult
    return np.where(np.isnan(heights), 0, np.log(child / adult))
