"""Applying what was learned of a site to the scores of a search or an alert."""

from dataclasses import replace

import numpy as np

from dico_edge.learning.metric import SiteMetric
from dico_edge.linking.descriptors import DESCRIPTOR_SCALES
from dico_edge.scoring.adjustments import held_down
from dico_edge.scoring.scorers import Descriptions, Scores


def with_site_likeness(scores: Scores, metric: SiteMetric, margins: np.ndarray, is_learned: np.ndarray) -> Scores:
    """Scores by picture, with the site's margin in place of the model's likeness wherever a pair `is_learned`.

    Both are log-odds that 0.2% of strangers bring above 0, so one ranking can hold either.
    """
    odds = np.where(is_learned, metric.log_odds_per_margin * (margins - metric.strong_margin), scores.odds)
    return replace(scores, score=odds, odds=odds)


def with_neighbours(scores: Scores, texts: Descriptions, pull: np.ndarray) -> Scores:
    """Scores by description, each moved by the `pull` of its sighting's neighbours, [descriptions, people].

    Fits are a sighting's own. Whoever has a misfit is still held down, and whoever has an excluded thing is not raised.
    """
    pull = pull.copy()
    for row, (reading, fits) in enumerate(zip(texts.readings, scores.fits, strict=True)):
        has_excluded = (fits.odds[[not phrase.wanted for phrase in reading.phrases]] < 0).any(axis=0)
        pull[row, has_excluded] = np.minimum(pull[row, has_excluded], 0)
        if reading.is_bare:  # It asks for no more than a sex or an age, and fits alone decide that.
            pull[row] = 0
    ceiling = None if scores.ceiling is None else scores.ceiling + pull
    if scores.uncapped is None:
        return replace(scores, score=scores.odds + pull, odds=scores.odds + pull, ceiling=ceiling)
    uncapped = scores.uncapped + pull
    odds = np.stack([held_down(*each) for each in zip(uncapped, scores.fits, strict=True)])
    return replace(scores, score=odds, odds=odds, uncapped=uncapped, ceiling=ceiling)


def picture_probe(metric: SiteMetric, projected: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For the scan, which cannot project its rows: a probe for their descriptors, and what each camera's mean adds.

    The product with a row, less its camera's share, is about that row's log-odds, but for its commonness.
    """
    direction = metric.log_odds_per_margin / metric.typical_length * (metric.whitening @ projected)
    return direction * DESCRIPTOR_SCALES, metric.means @ direction
