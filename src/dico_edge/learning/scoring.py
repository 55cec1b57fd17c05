"""Applying what was learned of a site to the scores of a search or an alert."""

from dataclasses import replace

import numpy as np

from dico_edge.learning.metric import SiteMetric
from dico_edge.linking.descriptors import DESCRIPTOR_SCALES
from dico_edge.scoring.scorers import Scores


def with_site_likeness(scores: Scores, metric: SiteMetric, margins: np.ndarray, is_learned: np.ndarray) -> Scores:
    """Scores by picture, with the site's margin in place of the model's likeness wherever a pair `is_learned`.

    Both are log-odds that 0.2% of strangers bring above 0, so one ranking can hold either.
    """
    odds = np.where(is_learned, metric.log_odds_per_margin * (margins - metric.strong_margin), scores.odds)
    return replace(scores, score=odds, odds=odds)


def picture_probe(metric: SiteMetric, projected: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For the scan, which cannot project its rows: a probe for their descriptors, and what each camera's mean adds.

    The product with a row, less its camera's share, is about that row's log-odds, but for its commonness.
    """
    direction = metric.log_odds_per_margin / metric.typical_length * (metric.whitening @ projected)
    return direction * DESCRIPTOR_SCALES, metric.means @ direction
