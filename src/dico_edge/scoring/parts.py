"""The part slots' score. It takes NumPy arrays or PyTorch tensors, so training optimises what search ranks by.

An image's `parts` are [people, 6, width]: a unit vector for each of PARTS, then one for the whole body.
Shapes: Q descriptions, N people, K parts, D width.
"""

from collections.abc import Sequence
from types import ModuleType
from typing import Any, NamedTuple

Array = Any

# All of these were chosen on validation data, as docs/matching.md describes.

# The body slot's share of a person's whole vector. The rest is the backbone's global vector, which also takes in the
# background.
BODY_SHARE = 0.65
# How much of the body's vector is subtracted from each part's. Self-attention spreads the whole outfit into every
# patch, and subtracting it leaves what is particular to the part.
BODY_SUBTRACTED_SHARE = 0.75
# How much of a person's hubness, which is how well they match any description at all, is taken off their score. At 1,
# people in common clothes are never found.
HUBNESS_PENALTY = 0.65
# Inverse temperatures of the smooth maxima over the bank. Higher is nearer a plain maximum.
WHOLE_SHARPNESS, PART_SHARPNESS = 80.0, 50.0
PART_WEIGHTS = (0.15, 0.87, 0.73, 0.65, 0.87)  # For head, top, bottom, feet and bag.
NATS_PER_COSINE = 52.0  # Turns the sum of the levels into a log-likelihood ratio.


class PersonFeatures(NamedTuple):
    """The terms of the score that depend only on the people, and not on the query."""

    whole: Array  # [N, D]: a blend of the global vector and the body slot.
    residuals: Array  # [N, K, D]: what each part shows that the body does not.
    hubness: Array  # [N]: how well the person matches the best of the bank's whole descriptions.
    rivals: Array  # [N, K]: how well the part fits the best of its bank's phrases.


def smooth_max(xp: ModuleType, values: Array, sharpness: float) -> Array:
    """Take a smooth maximum (log-sum-exp) over the last axis. `xp` is the module numpy or torch."""
    peak = xp.amax(values, -1)
    return peak + xp.log(xp.exp(sharpness * (values - peak[..., None])).sum(-1)) / sharpness


def whole_vectors(vectors: Array, parts: Array) -> Array:
    """Blend each person's global vector with their body slot, [N, D]."""
    return (1 - BODY_SHARE) * vectors + BODY_SHARE * parts[:, -1]


def part_residuals(parts: Array) -> Array:
    """Subtract most of the body's vector from each part's, [N, K, D]."""
    return parts[:, :-1] - BODY_SUBTRACTED_SHARE * parts[:, -1:]


def person_features(
    xp: ModuleType, vectors: Array, parts: Array, crowd: Array, phrases: Sequence[Array]
) -> PersonFeatures:
    """Compute the query-independent terms of some people's scores.

    `crowd` holds the vectors of the bank's whole descriptions, and `phrases` those of each part's coloured garments.
    """
    whole, residuals = whole_vectors(vectors, parts), part_residuals(parts)
    rivals = [smooth_max(xp, residuals[:, part] @ bank.T, PART_SHARPNESS) for part, bank in enumerate(phrases)]
    return PersonFeatures(whole, residuals, smooth_max(xp, whole @ crowd.T, WHOLE_SHARPNESS), xp.stack(rivals, 1))


def whole_level(sentences: Array, people: PersonFeatures) -> Array:
    """Score each sentence against each whole person, [Q, N]: their similarity, less a penalty for hubness."""
    return sentences @ people.whole.T - HUBNESS_PENALTY * people.hubness


def part_level(slots: Array, counts: Array, people: PersonFeatures) -> Array:
    """Score each description part by part, [Q, N]: how far its phrases beat the bank's best for each part.

    `slots` [Q, K, D] holds the weighted sum of each part's phrase vectors, and `counts` [Q, K] the sum of those
    weights.
    """
    return sum(
        weight * (slots[:, part] @ people.residuals[:, part].T - counts[:, part, None] * people.rivals[:, part])
        for part, weight in enumerate(PART_WEIGHTS)
    )
