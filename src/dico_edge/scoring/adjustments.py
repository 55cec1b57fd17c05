"""How the fits of a description's phrases adjust a person's score. Each array has one log-odds for each person."""

import numpy as np

from dico_edge.scoring.calibration import log_chance
from dico_edge.scoring.fit import Fits, unjudged_words
from dico_edge.scoring.reading import Reading

# How much score a person loses for each nat of doubt that an excluded thing is absent. Lower lets the rest of a
# description outweigh an exclusion.
EXCLUSION_WEIGHT = 4.0
_CLEARLY_ABSENT_LOG_FIT = float(np.log(0.6))  # An exclusion that fits better than this costs nothing.
# The most that anybody scores for a description that only excludes. It is under nearly everybody's score for "a
# person", which says nothing and would otherwise shuffle the order.
_ONLY_EXCLUSIONS_ODDS = -4.0
# The best strangers score about this many times higher for a description with its colours than without. Strong matches
# in grey footage are stretched to match, or strangers in colour would always come first. It makes nobody strong.
_COLOURLESS_STRETCH = 1.5
# How quickly the cap lifts as the worst fit rises above a misfit, in nats of score for each nat of fit. At 8 it costs 1
# mAP.
_CAP_SLOPE = 30.0
_CAP_MARGIN_NATS = 0.2  # The cap lies at most this far under the threshold of a strong match.
# Each phrase that is asked for adds its margin over a misfit to the score: less a usual margin, within some limits, and
# by a weight. More weight gains no mAP, and the scan, which cannot see it, would lose good hits.
_USUAL_MARGIN_NATS, _MARGIN_LIMIT_NATS, _MARGIN_WEIGHT = 2.5, 3.0, 0.15


def _only_excludes(reading: Reading) -> bool:
    return bool(reading.phrases) and not (reading.other_words or any(phrase.wanted for phrase in reading.phrases))


def before_exclusions(odds: np.ndarray, reading: Reading, fits: Fits, *, trusted: bool) -> np.ndarray:
    """Adjust the odds by the phrases that are asked for. `trusted` is whether this model's fits are reliable.

    A description of no more than a sex and an age is simply true or false of a person, so its fit is the score: "a
    child" is strong wherever it is ticked.
    """
    asked = [row for row, phrase in enumerate(reading.phrases) if phrase.wanted]
    if _only_excludes(reading):
        return np.minimum(odds, _ONLY_EXCLUSIONS_ODDS)
    if not (trusted and asked):
        return odds
    if reading.is_bare and not any(unjudged_words(reading.phrases[row]) for row in asked):
        return fits.odds[asked].min(axis=0)
    margins = fits.margin[asked].clip(-_MARGIN_LIMIT_NATS, _MARGIN_LIMIT_NATS)
    return odds + _MARGIN_WEIGHT * (margins - _USUAL_MARGIN_NATS).sum(axis=0)


def after_exclusions(odds: np.ndarray, reading: Reading, fits: Fits) -> np.ndarray:
    """Lower the odds of people who seem to have an excluded thing. Nobody's are raised."""
    doubt = log_chance(fits.odds[[not phrase.wanted for phrase in reading.phrases]])
    if not _only_excludes(reading):  # With nothing else to go by, even a little doubt should decide the order.
        doubt = np.minimum(doubt - _CLEARLY_ABSENT_LOG_FIT, 0)
    return odds + EXCLUSION_WEIGHT * doubt.sum(axis=0)


def ceiling_of(odds: np.ndarray, reading: Reading) -> np.ndarray:
    """Return what `after_exclusions` gives to people who clearly lack all that is excluded."""
    return odds + _only_excludes(reading) * len(reading.phrases) * EXCLUSION_WEIGHT * _CLEARLY_ABSENT_LOG_FIT


def without_colour(odds: np.ndarray, reading: Reading) -> np.ndarray:
    """Put the odds for a description less its colours on the scale of those for the whole of it.

    If only a sex and an age are left, as of "a man in red", half of everybody fits, and none of them is a strong match.
    """
    if reading.is_bare and reading.phrases:
        return log_chance(odds)
    return np.where(odds > 0, _COLOURLESS_STRETCH * odds, odds)


def held_down(odds: np.ndarray, fits: Fits) -> np.ndarray:
    """Hold the odds under the threshold of a strong match for anybody of whom a phrase is plainly false.

    The cap rises slightly with the uncapped odds, so that the people who are held down keep their order.
    """
    room = fits.margin.min(axis=0, initial=np.inf)
    cap = _CAP_SLOPE * np.maximum(room, 0) - _CAP_MARGIN_NATS / (1 + np.maximum(odds, 0))
    return np.minimum(odds, cap)
