"""Keeps a model's ticks calibrated as it trains, by moment matching. It needs no labels.

Training shifts and stretches the evidence for each claim, such as "a hat", so the starter's line from evidence to
log-odds no longer fits. Each line is moved until the log-odds of the validation split's people have the mean and the
standard deviation that they had before training. The model then ticks about as many of them, in its own better order.
"""

from collections.abc import Iterator

import numpy as np

from dico_edge.scoring.calibration import PlattScaling, stored_name
from dico_edge.scoring.evidence import BankEvidence
from dico_edge.scoring.score import Embeddings
from dico_edge.scoring.scorers import PartScorer

Moments = dict[str, list[float]]  # The mean and the standard deviation of each claim's log-odds.
_LEAST_DEVIATION = 1e-3  # Of evidence. People who all look the same say nothing of a line's slope.


def _claims(scorer: PartScorer, people: Embeddings) -> Iterator[tuple[str, PlattScaling, np.ndarray]]:
    evidence = BankEvidence(scorer.space, people)
    for group, lines in scorer.calibrations.items():
        for name, line in lines.items():
            if (found := evidence.of_claim(group, name)) is not None and found.std() > _LEAST_DEVIATION:
                yield stored_name(group, name), line, found


def moments_of(scorer: PartScorer, people: Embeddings) -> Moments:
    odds = {name: line.belief(evidence).odds for name, line, evidence in _claims(scorer, people)}
    return {name: [float(each.mean()), float(each.std())] for name, each in odds.items()}


def lines_for(moments: Moments, scorer: PartScorer, people: Embeddings) -> dict[str, list[float]]:
    """Find the slope and the intercept that give each claim these moments, as entries for the model's `strength`."""
    lines = {}
    for name, _, evidence in _claims(scorer, people):
        if name in moments:
            mean, deviation = moments[name]
            slope = deviation / float(evidence.std())
            lines[name] = [slope, mean - slope * float(evidence.mean())]
    return lines
