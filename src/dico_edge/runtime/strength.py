"""Match strength: a number from 0 to 1 that means the same from one query to the next.

A raw cosine does not: some people score high against any description. So a description's evidence is how far it
stands above the built-in descriptions on that same person, in standard deviations. A picture's is its cosine.
"""

import numpy as np

STRONG = 0.5
RIVALS = 20  # The midpoint best tells "present" from "absent" among this many other people.
# Midpoint and slope, fitted to the starter by benchmarks/strength.py. Training fits its own.
STARTER_STRENGTH = {"text": [2.76, 2.0], "picture": [0.85, 30.0]}
_MOST_FITTED = 2000


def evidence(kind: str, queries: np.ndarray, people: np.ndarray, descriptions: np.ndarray) -> np.ndarray:
    """[queries, people], from global vectors."""
    scores = queries @ people.T
    if kind == "picture":
        return scores
    usual = people @ descriptions.T
    return (scores - usual.mean(axis=1)) / np.maximum(usual.std(axis=1), 1e-6)


def strengths(
    kind: str, queries: np.ndarray, people: np.ndarray, descriptions: np.ndarray, fitted: dict[str, list[float]]
) -> np.ndarray:
    midpoint, slope = fitted[kind]
    return 0.5 + 0.5 * np.tanh(slope * (evidence(kind, queries, people, descriptions) - midpoint) / 2)


def rates(found: np.ndarray, same: np.ndarray, threshold: float, rivals: int = RIVALS) -> tuple[float, float]:
    """How often the right person reaches the threshold, and how often none of `rivals` other people does."""
    known = np.isfinite(found)
    others = ~same & known
    below = ((found < threshold) & others).sum(axis=1) / np.maximum(others.sum(axis=1), 1)
    return float((found[same & known] >= threshold).mean()), float((below**rivals).mean())


def fit_strength(
    texts: np.ndarray, images: np.ndarray, text_ids: np.ndarray, image_ids: np.ndarray, descriptions: np.ndarray
) -> dict[str, list[float]]:
    """Fit both kinds of query on validation vectors. A kind with too few matches keeps the starter's figures."""
    fitted = dict(STARTER_STRENGTH)
    for kind, queries, ids in (("text", texts, text_ids), ("picture", images, image_ids)):
        found = evidence(kind, queries[:_MOST_FITTED], images, descriptions)
        if kind == "picture":
            np.fill_diagonal(found, np.nan)
        same = ids[:_MOST_FITTED, None] == image_ids
        right = found[same & np.isfinite(found)]
        if len(right) >= 10 and not same.all():
            choices = np.linspace(np.nanmedian(found), np.quantile(right, 0.8), 48)
            accuracy = np.array([sum(rates(found, same, choice)) for choice in choices])
            midpoint = np.median(choices[accuracy >= accuracy.max() - 0.005])  # The middle of a flat optimum.
            fitted[kind] = [
                round(float(midpoint), 4),
                round(1.7 / max(float(right.std()), 0.2 * float(np.nanstd(found)), 1e-3), 3),
            ]
    return fitted
