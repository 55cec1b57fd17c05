"""Judges how well each phrase of a description fits a person. The kind of thing and its colour are judged apart."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

from dico_edge.scoring import parts
from dico_edge.scoring.bank import NOBODY, PARTS
from dico_edge.scoring.reading import CLOTHES, Phrase, Reading
from dico_edge.scoring.score import Embeddings
from dico_edge.scoring.space import PartSpace
from dico_edge.scoring.vocabulary import vocabulary

PLAINLY_NOT = 0.2  # A fit, from 0 to 1, under this is a misfit. A hit with one is never strong.
MISFIT_LOG_ODDS = float(np.log(PLAINLY_NOT / (1 - PLAINLY_NOT)))
LOGIT_SCALE = 70.0  # Turns a cosine with a text of the bank into a logit.
# When both the kind and the colour fit poorly, the worse counts in full and the other by this weight.
SECOND_DOUBT_WEIGHT = 0.7
# Scales down a poor fit when the description names several garments for one part, since one may hide another.
LAYERED_MISFIT_WEIGHT = 0.3


class FitScale(NamedTuple):
    """A linear calibration from raw log-odds against the bank to the log-odds of a fit.

    It is given by two points: the raw values at which the fit is PLAINLY_NOT and at which it is a half.
    """

    plainly_not: float
    even: float

    def odds(self, found: np.ndarray) -> np.ndarray:
        return (found - self.even) * MISFIT_LOG_ODDS / (self.plainly_not - self.even)


# Each scale was read from validation captions, so that a few in a hundred of the people described fall under its first
# figure. Raising that figure makes fewer strangers strong matches, and loses people whose bag or hat is out of sight.
_HEADWEAR = dict.fromkeys(("hat", "cap", "beanie", "helmet", "hard hat"), FitScale(-0.3, 0.8))
_STANDS_OUT = dict.fromkeys(("dress", "suit", "coat", "hi-vis vest", "overalls"), FitScale(-1.6, 0.3))
_KIND_SCALES = _HEADWEAR | _STANDS_OUT | {"backpack": FitScale(0.0, 0.9)}
_KIND_SCALES |= dict.fromkeys(("trousers", "leggings"), FitScale(-3.5, 0.5))  # Witnesses say "pants" of shorts too.
_PART_SCALES = {
    "head": FitScale(-2.5, 0.5),
    "top": FitScale(-3.0, -0.5),
    "bottom": FitScale(-1.6, 0.5),
    "feet": FitScale(-2.0, 1.0),
    "bag": FitScale(-1.0, 1.2),
    "other": FitScale(-1.5, 0.6),
    "person": FitScale(-5.5, -0.3),  # Sex and age are often misjudged from behind.
}
_SOMEBODY_SCALE = FitScale(-1.0, 0.0)
_COLOUR_SCALES = {"top": FitScale(-3.5, 0.0), "bottom": FitScale(-4.2, 0.0), "bag": FitScale(-3.2, -0.7)}
_SMALL_COLOUR_SCALE = FitScale(-6.0, -1.0)
_TOO_SMALL_FOR_COLOUR = {"glasses", "sunglasses", "beard", "headphones", "tie", "scarf", "lanyard", "socks", "hood"}
_ALSO_CALLED = {
    "dark": ("black", "dark gray", "dark blue", "brown"),
    "light": ("white", "light gray", "beige", "light blue", "blonde"),
    "gray": ("dark gray", "light gray"),
    "blue": ("dark blue", "light blue"),
    "red": ("maroon", "ginger"),
    "green": ("olive",),
    "dark gray": ("gray", "black"),
    "light gray": ("gray", "white"),
    "dark blue": ("blue", "black"),
    "light blue": ("blue",),
}


def _mean_logit(logits: np.ndarray) -> np.ndarray:
    """Return the log of the mean of the exponentials, so that groups of different sizes can be compared."""
    return parts.smooth_max(np, logits, 1.0) - np.log(logits.shape[1])


class PhraseFits:
    """Zero-shot classification of some people's parts against the bank. Answers are log-odds, one for each person."""

    def __init__(self, space: PartSpace, people: Embeddings) -> None:
        assert people.parts is not None
        self._space, self._vectors, self._parts = space, people.vectors, people.parts
        self._kinds = np.array([entry.kind for entry in space.entries])
        self._owners = np.array([entry.part for entry in space.entries])
        self._colours = np.array([entry.colour for entry in space.entries])
        self._logits: Callable[[str], np.ndarray] = cache(self._find_logits)
        self._kind: Callable[[str, str], np.ndarray | None] = cache(self._find_kind)
        self._by_colour: Callable[[str], dict[str, np.ndarray]] = cache(self._find_by_colour)

    def _find_logits(self, part: str) -> np.ndarray:
        """Compare one part of each person with every text of the bank, [people, entries]."""
        seen = self._parts[:, PARTS.index(part)] if part in PARTS else parts.whole_vectors(self._vectors, self._parts)
        return LOGIT_SCALE * seen @ self._space.vectors.T

    def _odds(self, part: str, ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
        """Return the log-odds that a part shows one of the bank's entries in the mask `ours` and not in `theirs`."""
        return _mean_logit(self._logits(part)[:, ours]) - _mean_logit(self._logits(part)[:, theirs])

    def _find_kind(self, part: str, kind: str) -> np.ndarray | None:
        """Judge whether a part shows this kind of thing, in any colour. None if the bank has no such kind."""
        if kind not in self._kinds:  # The vocabulary is newer than the bundle.
            return None
        agrees = np.isin(self._kinds, [kind, *vocabulary().covers.get(kind, ())])
        scale = _KIND_SCALES.get(kind, _PART_SCALES[part])
        if part == "person":
            people = self._owners == part
            somebody = _SOMEBODY_SCALE.odds(self._odds(part, people, self._owners == NOBODY))
            return np.minimum(scale.odds(self._odds(part, self._kinds == kind, people & ~agrees)), somebody)
        # An empty slot, such as the bag's for somebody with none, shows some other part. So every thing is a rival.
        rivals = (self._kinds != "") & (self._owners != "person") if part in PARTS else self._owners == part
        return scale.odds(self._odds(part, agrees, rivals & ~agrees))

    def _find_by_colour(self, part: str) -> dict[str, np.ndarray]:
        coloured = (self._owners == part) & (self._colours != "")
        return {
            colour: _mean_logit(self._logits(part)[:, coloured & (self._colours == colour)])
            for colour in set(self._colours[coloured].tolist())
        }

    def _colour(self, part: str, colours: tuple[str, ...]) -> np.ndarray | None:
        """Judge whether a part has one of these colours. None if the bank has nothing to compare.

        The comparison is with the likeliest other colour. Against the average of the others, a red jacket would pass as
        orange merely for being unlike blue.
        """
        named = {each for colour in colours for each in (colour, *_ALSO_CALLED.get(colour, ()))}
        ours = [logits for colour, logits in self._by_colour(part).items() if colour in named]
        theirs = [logits for colour, logits in self._by_colour(part).items() if colour not in named]
        if not (ours and theirs):
            return None
        return _COLOUR_SCALES.get(part, _SMALL_COLOUR_SCALE).odds(np.max(ours, axis=0) - np.max(theirs, axis=0))

    def _present(self, phrase: Phrase) -> np.ndarray:
        """Judge whether the phrase's thing is present. The odds are even where the bank has nothing to judge by."""
        if phrase.kind is None:  # A colour by itself may be on either half.
            halves = [self._colour(part, phrase.colours) for part in ("top", "bottom")]
            judged = [odds for odds in halves if odds is not None]
            return np.max(judged, axis=0) if judged else np.zeros(len(self._vectors))
        kind = self._kind(phrase.part, phrase.kind)
        shows_colour = phrase.part in PARTS and phrase.kind not in _TOO_SMALL_FOR_COLOUR
        colour = self._colour(phrase.part, phrase.colours) if shows_colour and phrase.colours else None
        if kind is None or colour is None:
            return next((odds for odds in (kind, colour) if odds is not None), np.zeros(len(self._vectors)))
        worse, better = np.minimum(kind, colour), np.maximum(kind, colour)
        return worse + SECOND_DOUBT_WEIGHT * np.minimum(better, 0)

    def of(self, reading: Reading) -> np.ndarray:
        """Judge every phrase of a description, [phrases, people]. An excluded thing fits when it is absent."""
        garments = [each.part for each in reading.phrases if each.wanted and each.kind not in _TOO_SMALL_FOR_COLOUR]
        found = np.zeros((len(reading.phrases), len(self._vectors)), np.float32)
        for row, phrase in enumerate(reading.phrases):
            odds = self._present(phrase)
            if not phrase.wanted:
                odds = -odds
            elif phrase.part != CLOTHES and garments.count(phrase.part) > 1:
                odds = np.maximum(odds, LAYERED_MISFIT_WEIGHT * odds)
            found[row] = odds
        return found
