"""Match strength for models with no part slots: a number from 0 to 1 that means the same from one query to the next.

A raw cosine does not: some people score high against any description. So a description's evidence is how far it
stands above the built-in descriptions on that same person, in standard deviations. A picture's is its cosine along
the directions in which those descriptions differ, since everybody on one camera shares a background and a blur.
A trained model's cosines may need less of that correction, or none, so validation chooses how much.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from dico_edge.scoring.score import unit

STRONG = 0.5  # A hit is a strong match from this strength up.
# The principal components in which pictures are compared. More tell people apart better across cameras, and worse on
# one camera.
DIRECTIONS = 32
DISTRACTOR_COUNT = 10  # The threshold is fitted to best tell "present" from "absent" among this many other people.
# For each kind of query: the threshold, the logistic slope, and the `correction` of `evidence`. These were fitted to
# plain SigLIP, and training fits its own.
STARTER_STRENGTH = {"text": [2.61, 1.61, 1.0], "picture": [0.76, 12.7, 1.0], "brevity": [0.46]}
# A brief description cannot stand as far above the others, so it is given `brevity` more evidence: what makes its
# false alarms as rare as a full one's. The allowance fades between these numbers of words.
BRIEF_WORDS, FULL_WORDS = 6, 12
# A key that marks strength figures as copied from the starter, and not fitted to their own model.
BORROWED = "borrowed"
_MAX_FITTED_QUERIES = 2000


def is_borrowed(strength: Mapping[str, Sequence[float]]) -> bool:
    return BORROWED in strength


def describable(descriptions: np.ndarray) -> np.ndarray:
    """Find the principal components of the descriptions' vectors, [width, directions]."""
    _, sizes, directions = np.linalg.svd(descriptions - descriptions.mean(axis=0), full_matrices=False)
    return directions[sizes >= 1e-3 * sizes[0]][:DIRECTIONS].T


def evidence(
    kind: str, queries: np.ndarray, people: np.ndarray, descriptions: np.ndarray, correction: float
) -> np.ndarray:
    """Compute the corrected similarity of global vectors, [queries, people], as the module describes.

    `kind` is "text" or "picture". `correction` runs from 0, which gives the plain cosine, to 1.
    """
    scores = queries @ people.T
    if kind == "picture":
        along = describable(descriptions)
        return correction * unit(queries @ along) @ unit(people @ along).T + (1 - correction) * scores
    usual = people @ descriptions.T
    return (scores - correction * usual.mean(axis=1)) / np.maximum(usual.std(axis=1), 1e-6) ** correction


def global_odds(
    kind: str,
    queries: np.ndarray,
    people: np.ndarray,
    descriptions: np.ndarray,
    fitted: Mapping[str, Sequence[float]],
    words: Sequence[int] = (FULL_WORDS,),
) -> np.ndarray:
    """Compute the log-odds of the match strength, [queries, people]. `words` is each description's length."""
    midpoint, slope, correction = fitted[kind]
    found = evidence(kind, queries, people, descriptions, correction)
    if kind == "text" and "brevity" in fitted:
        found = found + np.interp(words, [BRIEF_WORDS, FULL_WORDS], [fitted["brevity"][0], 0])[:, None]
    return slope * (found - midpoint)


def share(odds: np.ndarray) -> np.ndarray:
    """Turn log-odds into a number from 0 to 1 (the logistic sigmoid)."""
    return 0.5 + 0.5 * np.tanh(odds / 2)


def rates(found: np.ndarray, same: np.ndarray, threshold: float, rivals: int = DISTRACTOR_COUNT) -> tuple[float, float]:
    """Measure how often the right person reaches the threshold, and how often none of `rivals` others does."""
    known = np.isfinite(found)
    others = ~same & known
    below = ((found < threshold) & others).sum(axis=1) / np.maximum(others.sum(axis=1), 1)
    return float((found[same & known] >= threshold).mean()), float((below**rivals).mean())


def fit_strength(
    texts: np.ndarray, images: np.ndarray, text_ids: np.ndarray, image_ids: np.ndarray, descriptions: np.ndarray
) -> dict[str, list[float]]:
    """Fit both kinds of query on validation vectors. A kind with too few matches keeps the starter's figures."""
    fitted = {kind: STARTER_STRENGTH[kind] for kind in ("text", "picture")}
    for kind, queries, ids in (("text", texts, text_ids), ("picture", images, image_ids)):
        queries, same, best = queries[:_MAX_FITTED_QUERIES], ids[:_MAX_FITTED_QUERIES, None] == image_ids, 0.0
        for correction in (0.0, 0.5, 1.0):
            found = evidence(kind, queries, images, descriptions, correction)
            if kind == "picture":
                np.fill_diagonal(found, np.nan)
            right = found[same & np.isfinite(found)]
            if len(right) < 10 or same.all():
                break
            choices = np.linspace(np.nanmedian(found), np.quantile(right, 0.8), 48)
            accuracy = np.array([sum(rates(found, same, choice)) for choice in choices])
            if accuracy.max() > best:
                best = accuracy.max()
                midpoint = np.median(choices[accuracy >= best - 0.005])  # The middle of a flat optimum.
                slope = 1.7 / max(float(right.std()), 0.2 * float(np.nanstd(found)), 1e-3)
                fitted[kind] = [round(float(midpoint), 4), round(slope, 3), correction]
    return fitted
