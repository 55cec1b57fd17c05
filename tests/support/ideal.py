"""A model that is never wrong: each colour and kind of thing is a direction of its own. It has no graphs."""

import numpy as np

from dico_edge.scoring.bank import PARTS, entries
from dico_edge.scoring.reading import read
from dico_edge.scoring.score import Embeddings, unit
from dico_edge.scoring.scorers import PartScorer
from dico_edge.scoring.space import PartSpace
from dico_edge.scoring.vocabulary import vocabulary

_KINDS = sorted({thing.kind for thing in vocabulary().things.values()})
NAMES = ["text", "picture", *_KINDS, *sorted(set(vocabulary().colours.values()))]
WIDTH = len(NAMES)
THRESHOLDS = {"parts": [0.0, -1, -1, -1, -1, -1], "sentence": [0.0], "likeness": [0.65, 20.0]}


def _direction(name):
    return np.eye(WIDTH)[NAMES.index(name)]


def _meaning(phrases):
    names = [name for phrase in phrases for name in (phrase.kind, *phrase.colours) if name]
    return sum(map(_direction, names), np.zeros(WIDTH))


def encode(texts):
    """Like a real model's, its texts share one direction and its pictures another."""
    return Embeddings(unit(np.stack([2 * _direction("text") + _meaning(read(text).phrases) for text in texts])))


def people(*descriptions):
    """A part that a description leaves out shows the top, as an empty bag slot does."""
    vectors, parts = [], []
    for phrases in (read(description).phrases for description in descriptions):
        whole = unit(_meaning(phrases))
        top = [phrase for phrase in phrases if phrase.part == "top"]
        own = [unit(_meaning([phrase for phrase in phrases if phrase.part == part] or top)) for part in PARTS]
        vectors.append(unit(3 * _direction("picture") + whole))
        parts.append(unit(np.stack([3 * _direction("picture") + each for each in (*own, whole)])))
    return Embeddings(np.stack(vectors), parts=np.stack(parts))


def scorer():
    space = PartSpace.of(entries(), encode([entry.text for entry in entries()]).vectors)
    return PartScorer([1, 0, 0, 1], THRESHOLDS, space)
