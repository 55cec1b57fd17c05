"""Fits the thresholds of a strong match on validation data, for a model with part slots."""

from dataclasses import replace

import numpy as np

from dico_edge.scoring.calibration import STORED_PREFIX
from dico_edge.scoring.score import Embeddings
from dico_edge.scoring.scorers import Descriptions, PartScorer

TEXT_FALSE_MATCH_RATE = 0.02  # The share of strangers who should be strong matches for a description.
# The same for a picture. It is lower because strangers on one camera look far more alike than those of a data set.
PICTURE_FALSE_MATCH_RATE = 0.002
# The score that the median stranger gets against a picture. This sets the slope of picture scores, so that a picture
# weighs as much as a description when a search has both.
MEDIAN_STRANGER_LOG_ODDS = -8.0
# Fitted on 500 validation identities. "parts" is an intercept and a term for each part, in nats. "sentence" is the
# threshold of a description with no phrases. "likeness" is a midpoint and a slope, for pictures.
STARTER_THRESHOLDS = {"parts": [0.05, -0.68, -4.82, -2.06, -2.62, -3.36], "sentence": [0.55], "likeness": [0.65, 21.4]}
STARTER_WEIGHTS = [1.0, 0.0, 0.0, 1.0]
# If more than this share of the right people have a misfit, training has spoilt the fits, and they no longer cap a
# score. Nor do they if there are too few identities to tell, since a wrong misfit hides the right person.
MAX_TRUE_MISFIT_SHARE = 1 / 3
LEAST_IDENTITIES = 20  # With fewer, the 2% of strangers who may be strong are one or two people.
_MAX_FITTED_QUERIES = 3000  # Bounds the time and memory that fitting takes.


def _threshold(
    values: np.ndarray, strangers: np.ndarray, axis: int | None = None, share: float = TEXT_FALSE_MATCH_RATE
) -> np.ndarray:
    """Return the value that only `share` of the pairs in the mask `strangers` exceed."""
    return np.nanquantile(np.where(strangers, values, np.nan), 1 - share, axis=axis)


def fit_thresholds(
    scorer: PartScorer, texts: Descriptions, people: Embeddings, text_ids: np.ndarray, people_ids: np.ndarray
) -> dict[str, list[float]]:
    """Fit thresholds that give the intended false match rates, in the form of STARTER_THRESHOLDS.

    With only one identity there are no strangers to fit on, and the scorer's own figures are returned. Its own
    calibration of the fits is kept.
    """
    texts, strangers = texts[:_MAX_FITTED_QUERIES], text_ids[:_MAX_FITTED_QUERIES, None] != people_ids
    if not strangers.any():
        return {name: list(figures) for name, figures in scorer.strength.items()}
    assert texts.counts is not None
    levels = scorer.levels(texts, people)
    bars = _threshold(scorer.mixed(levels), strangers, axis=1)
    counts = texts.counts - texts.counts.mean(axis=0)
    for_each_part = np.linalg.solve(counts.T @ counts + np.eye(counts.shape[1]), counts.T @ bars)  # Ridge regression.
    start = float((bars - texts.counts @ for_each_part).mean())
    sentences_alone = scorer.mixed({name: level for name, level in levels.items() if name != "part"})
    pictures = people[:_MAX_FITTED_QUERIES]
    likeness, others = scorer.likeness(pictures, people), people_ids[:_MAX_FITTED_QUERIES, None] != people_ids
    midpoint = float(_threshold(likeness, others, share=PICTURE_FALSE_MATCH_RATE))
    fitted = {
        "parts": [start, *for_each_part.tolist()],
        "sentence": [float(_threshold(sentences_alone, strangers))],
        "likeness": [midpoint, MEDIAN_STRANGER_LOG_ODDS / min(float(np.median(likeness[others])) - midpoint, -0.05)],
    }
    fitted |= {name: list(line) for name, line in scorer.strength.items() if name.startswith(STORED_PREFIX)}
    # Misfits already reject some strangers, so a lower threshold gives the same rate of false matches.
    lenient = replace(scorer, strength=fitted | {"parts": [start - 3, *fitted["parts"][1:]]}).by_text(texts, people)
    misfits = np.stack([(fits.margin < 0).any(axis=0) for fits in lenient.fits])
    if misfits[~strangers].mean() > MAX_TRUE_MISFIT_SHARE or len(np.unique(text_ids)) < LEAST_IDENTITIES:
        fitted["cap"] = [0.0]
    unjudged = replace(scorer, strength=fitted).by_text(texts, people).ceiling
    assert unjudged is not None
    if "cap" not in fitted:
        unjudged = np.where(lenient.odds >= 0, unjudged, -3.0)
    fitted["parts"][0] += float(_threshold(unjudged, strangers))
    return {name: [round(figure, 3) for figure in figures] for name, figures in fitted.items()}
