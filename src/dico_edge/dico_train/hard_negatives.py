"""Hard negative mining: an order of the training data in which people who are described alike share a batch.

In a random batch nearly everybody is told apart by the colour of their top, and little is left to learn.
"""

from collections.abc import Sequence

import numpy as np

from dico_edge.scoring.reading import Reading
from dico_edge.scoring.score import unit

# Lookalikes are sought within random pools of this many. In a larger one, more of them fit each other's captions, and
# are not negatives at all.
POOL_SIZE = 2048


def _terms(readings: Sequence[Reading]) -> set[str]:
    """List what some captions mention: each kind of thing, and each colour with the part that has it."""
    phrases = [phrase for reading in readings for phrase in reading.phrases if phrase.wanted]
    colours = {f"{colour} {phrase.part}" for phrase in phrases for colour in phrase.colours}
    return colours | {phrase.kind for phrase in phrases if phrase.kind}


class Lookalikes:
    """Groups items by the cosine of their captions' terms. It needs no model, so a resumed run finds the same."""

    def __init__(self, described: Sequence[Sequence[Reading]], group_size: int) -> None:
        terms = [_terms(readings) for readings in described]
        column = {term: place for place, term in enumerate(sorted(set().union(*terms)))}
        self._mentions = np.zeros((len(terms), len(column)), bool)
        for row, mentioned in enumerate(terms):
            self._mentions[row, [column[term] for term in mentioned]] = True
        self._group_size = group_size

    def shuffled(self, random: np.random.Generator) -> np.ndarray:
        """Return every item's index once, in groups of lookalikes that come in a random order."""
        order, groups = random.permutation(len(self._mentions)), []
        for pool in np.array_split(order, -(-len(order) // POOL_SIZE)):
            vectors, is_free = unit(self._mentions[pool]), np.ones(len(pool), bool)
            for first, likeness in enumerate(vectors @ vectors.T):
                if is_free[first]:
                    free = np.flatnonzero(is_free)  # It starts with `first`, which wins any tie.
                    nearest = free[np.argsort(-likeness[free].round(5), kind="stable")[: self._group_size]]
                    is_free[nearest] = False
                    groups.append(pool[nearest])
        return np.concatenate([groups[place] for place in random.permutation(len(groups))])
