"""The part slots' score. It takes NumPy arrays or PyTorch tensors, so training optimises what search ranks by.

An image's `parts` are [people, 6, width]: a unit vector for each of PARTS, then one for the whole body.
Shapes: Q descriptions, N people, K parts, D width.
"""

from collections.abc import Sequence
from types import ModuleType
from typing import Any, NamedTuple

Array = Any
# These were chosen on validation data, as docs/matching.md describes.
BODY_SHARE = 0.65  # Of the whole person's vector. The rest is the backbone's own, which takes in the background.
BODY_SUBTRACTED_SHARE = (
    0.75  # Of the body's vector, taken from each part's: every patch knows of the others, and this undoes it.
)
HUBNESS_PENALTY = (
    0.65  # Of how well somebody fits just any description. At 1, people in common clothes are never found.
)
WHOLE_SHARPNESS, PART_SHARPNESS = 80.0, 50.0
PART_WEIGHTS = (0.15, 0.87, 0.73, 0.65, 0.87)
NATS_PER_COSINE = 52.0  # Turns the sum of the levels into a log-likelihood ratio.


class PersonFeatures(NamedTuple):
    """What the score reads of some people."""

    whole: Array  # [N, D]
    residuals: Array  # [N, K, D]: what each part shows that the body does not.
    hubness: Array  # [N]
    rivals: Array  # [N, K]: how well the part fits the best of its bank's phrases.


def smooth_max(xp: ModuleType, values: Array, sharpness: float) -> Array:
    """Over the last axis."""
    peak = xp.amax(values, -1)
    return peak + xp.log(xp.exp(sharpness * (values - peak[..., None])).sum(-1)) / sharpness


def whole_vectors(vectors: Array, parts: Array) -> Array:
    return (1 - BODY_SHARE) * vectors + BODY_SHARE * parts[:, -1]


def part_residuals(parts: Array) -> Array:
    return parts[:, :-1] - BODY_SUBTRACTED_SHARE * parts[:, -1:]


def person_features(
    xp: ModuleType, vectors: Array, parts: Array, crowd: Array, phrases: Sequence[Array]
) -> PersonFeatures:
    """`crowd` holds the bank's whole descriptions, and `phrases` each part's coloured garments."""
    whole, residuals = whole_vectors(vectors, parts), part_residuals(parts)
    rivals = [smooth_max(xp, residuals[:, part] @ bank.T, PART_SHARPNESS) for part, bank in enumerate(phrases)]
    return PersonFeatures(whole, residuals, smooth_max(xp, whole @ crowd.T, WHOLE_SHARPNESS), xp.stack(rivals, 1))


def whole_level(sentences: Array, people: PersonFeatures) -> Array:
    """[Q, N]"""
    return sentences @ people.whole.T - HUBNESS_PENALTY * people.hubness


def part_level(slots: Array, counts: Array, people: PersonFeatures) -> Array:
    """[Q, N]: how far each phrase beats its rivals. `slots` [Q, K, D] sum the phrases, and `counts` their weights."""
    return sum(
        weight * (slots[:, part] @ people.residuals[:, part].T - counts[:, part, None] * people.rivals[:, part])
        for part, weight in enumerate(PART_WEIGHTS)
    )
