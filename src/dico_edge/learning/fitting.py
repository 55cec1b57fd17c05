"""Fitting a `SiteMetric` to some tracks. It needs no labels but those of tracking, and a few matrix products."""

from dataclasses import replace

import numpy as np

from dico_edge.learning.metric import COMMONNESS_NEIGHBOURS, REPEAT_LIKENESS, SiteMetric, commonness_among
from dico_edge.learning.nearest import NO_LIKENESS, are_mutual, nearest_others
from dico_edge.learning.tracks import TrackSample, in_view_together
from dico_edge.scoring.score import to_int8, unit

# These were chosen on WARD and on Market-1501's training identities. docs/learning.md has what they give.

# A camera's mean is pulled towards the site's, as if this many average people had passed it too. Less lets a quiet
# camera's few passers-by pass for its light.
PRIOR_TRACKS = 10
# Times the scatter's mean eigenvalue, which is added to each before whitening. Less trusts a small sample too far.
SHRINKAGE = 2.0
MATCHES_PER_TRACK = 2  # Mutual nearest tracks that are taken for the same person. More take in more strangers.
REFERENCE_TRACKS = 1024  # More make every search by picture slower.
# The margin for a join, in standard deviations of the likeness of strangers who were in view together. Lower joins
# more pairs, and more strangers. matching.py asks less of two sightings that have neighbours in common.
JOIN_DEVIATIONS = 1.4
MAX_SHARE_OF_STRANGERS_JOINED = 0.02  # The margin rises until no more of them pass, as where all wear a uniform.
# How far above the median margin 0.2% of strangers lie, in units of the way from the median to the 90th percentile.
STRONG_DISTANCE = 2.2
LOG_ODDS_PER_DEVIATION = 2.2  # About that of the model's own likeness, so that either weighs the same beside words.


def likely_matches(vectors: np.ndarray, tracks: TrackSample) -> np.ndarray:
    """Pairs of rows, [pairs, 2], that are each other's nearest by margin, and so mostly one person.

    Where a site has several cameras only pairs across them count, since those show how the cameras differ.
    """
    rows, likeness = nearest_others(vectors, COMMONNESS_NEIGHBOURS)
    margins = likeness - commonness_among(likeness)[rows] / 2
    is_allowed = likeness > NO_LIKENESS
    if len(set(tracks.cameras)) > 1:
        is_allowed &= tracks.cameras[rows] != tracks.cameras[:, None]
    ranks = np.where(is_allowed, -margins, np.inf).argsort(axis=1).argsort(axis=1)
    first, place = np.nonzero(are_mutual(rows, is_allowed & (ranks < MATCHES_PER_TRACK)))
    pairs = np.stack([first, rows[first, place]], axis=1)
    return pairs[pairs[:, 0] < pairs[:, 1]]


def _scatter(differences: np.ndarray) -> np.ndarray:
    """Scaled to a mean eigenvalue of 1, or all 0 where nothing differs."""
    scatter = differences.T.astype(float) @ differences
    return scatter * len(scatter) / max(np.trace(scatter), 1e-6)


def _whitening(scatter: np.ndarray) -> np.ndarray:
    values, directions = np.linalg.eigh(scatter)
    scales = (1 + values.clip(0) / (SHRINKAGE * max(values.mean(), 1.0))) ** -0.5
    return ((directions * scales) @ directions.T).astype(np.float32)


def _means(descriptors: np.ndarray, places: np.ndarray) -> np.ndarray:
    site = descriptors.mean(axis=0)
    own = (descriptors[places == place] for place in range(places.max() + 1))
    return np.stack([*((each.sum(axis=0) + PRIOR_TRACKS * site) / (len(each) + PRIOR_TRACKS) for each in own), site])


def _reference(projected: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Tracks from all through the sample, less those that repeat an earlier one on the same camera."""
    rows, likeness = nearest_others(projected, COMMONNESS_NEIGHBOURS)
    own = np.arange(len(rows))[:, None]
    is_repeat = ((likeness >= REPEAT_LIKENESS) & (places[rows] == places[own]) & (rows < own)).any(axis=1)
    kept = np.argsort(is_repeat, kind="stable")[: max((~is_repeat).sum(), 2 * COMMONNESS_NEIGHBOURS)]
    spread = np.linspace(0, len(kept) - 1, min(len(kept), REFERENCE_TRACKS)).round().astype(int)
    return to_int8(projected[kept[spread]])


def pair_margins(metric: SiteMetric, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Of projected descriptors, row by row."""
    return (first * second).sum(axis=1) - (metric.commonness(first) + metric.commonness(second)) / 2


def _calibrated(metric: SiteMetric, projected: np.ndarray, strangers: np.ndarray) -> SiteMetric:
    first, second = strangers.T
    likeness, commonness = (projected[first] * projected[second]).sum(axis=1), metric.commonness(projected)
    margins = likeness - (commonness[first] + commonness[second]) / 2
    deviation = max(float(likeness.std()), 1e-3)
    passed_by_few = np.quantile(margins, 1 - MAX_SHARE_OF_STRANGERS_JOINED, method="lower")
    join = max(JOIN_DEVIATIONS * deviation, float(passed_by_few))
    # Too few strangers are known to show a rate of 0.2%. But of all pairs nearly every one is of strangers.
    reference = unit(metric.reference)
    median, high = np.quantile(metric.margins(reference, reference)[np.triu_indices(len(reference), 1)], [0.5, 0.9])
    strong = min(float(median + STRONG_DISTANCE * (high - median)), join)
    return replace(
        metric, join_margin=join, strong_margin=strong, log_odds_per_margin=LOG_ODDS_PER_DEVIATION / deviation
    )


def fit(tracks: TrackSample) -> SiteMetric:
    """It needs more than COMMONNESS_NEIGHBOURS tracks, and some that were in view together."""
    cameras, places = np.unique(tracks.cameras, return_inverse=True)
    means = _means(tracks.descriptors, places).astype(np.float32)
    centred = tracks.descriptors - means[places]
    within = _scatter(np.concatenate([centred[:0], *(views - views.mean(axis=0) for views in tracks.views.values())]))
    first, second = likely_matches(unit(centred @ _whitening(within)), tracks).T
    whitening = _whitening(within + _scatter(centred[first] - centred[second]))
    projected, length = unit(centred @ whitening), np.linalg.norm(centred @ whitening, axis=1).mean()
    metric = SiteMetric(cameras.tolist(), means, whitening, _reference(projected, places), max(float(length), 1e-3))
    return _calibrated(metric, projected, in_view_together(tracks.presence))
