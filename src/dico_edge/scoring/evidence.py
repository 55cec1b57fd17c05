"""Zero-shot classification of people's parts against the bank of built-in texts.

Each answer is one raw log-odds for each person. It ranks people well, but knows nothing of how rare a thing is:
`calibration.py` turns it into a chance.
"""

from collections.abc import Callable
from functools import cache

import numpy as np

from dico_edge.scoring import parts
from dico_edge.scoring.bank import NOBODY, PARTS
from dico_edge.scoring.score import Embeddings
from dico_edge.scoring.space import PartSpace
from dico_edge.scoring.vocabulary import vocabulary

LOGIT_SCALE = 70.0  # Turns a cosine with a text of the bank into a logit.
# How much of the body's vector is taken from a part's to judge its colour. With none, red trousers redden the top.
_COLOUR_BODY_SHARE = 0.5
HAIR, HAIR_KINDS = "hair", ("hair", "ponytail")
_CHILDREN, _ADULTS = ("child",), ("man", "woman")
COLOURED = (HAIR, *PARTS)  # What can have a colour. Hair is judged apart from what is worn on the head.
# Asking for a colour takes in these others too.
_ALSO_CALLED = {
    "dark": ("black", "dark gray", "dark blue", "brown"),
    "light": ("white", "light gray", "beige", "light blue", "blonde"),
    "gray": ("dark gray", "light gray"),
    "blue": ("dark blue", "light blue"),
    "red": ("maroon", "ginger"),
    "green": ("olive",),
}


def shades_of(colour: str) -> tuple[str, ...]:
    return (colour, *_ALSO_CALLED.get(colour, ()))


def _overlap(one: str, other: str) -> bool:
    return one in shades_of(other) or other in shades_of(one)


def kinds_of(kind: str) -> tuple[str, ...]:
    return (kind, *vocabulary().covers.get(kind, ()))


def coloured_part(part: str, kind: str | None) -> str:
    return HAIR if kind in HAIR_KINDS else part


def _mean_logit(logits: np.ndarray) -> np.ndarray:
    """Return the log of the mean of the exponentials, so that groups of different sizes can be compared."""
    return parts.smooth_max(np, logits, 1.0) - np.log(logits.shape[1])


def child_direction(space: PartSpace) -> np.ndarray:
    """Return the vector whose product with a whole person's is about `BankEvidence.child`, for the scan."""
    children, adults = (space.vectors[np.isin(space.labels[2], kinds)].mean(axis=0) for kinds in (_CHILDREN, _ADULTS))
    return LOGIT_SCALE * (children - adults)


class BankEvidence:
    """The evidence about some people. It keeps what it has computed, so that many descriptions can share it."""

    def __init__(self, space: PartSpace, people: Embeddings) -> None:
        assert people.parts is not None
        self._space, self._parts = space, people.parts
        self._whole = parts.whole_vectors(people.vectors, people.parts)
        self._texts, self._owners, self._kinds, self._colours = space.labels
        self._logits: Callable[[str], np.ndarray] = cache(self._find_logits)
        self._by_colour: Callable[[str], dict[str, np.ndarray]] = cache(self._find_by_colour)
        self.kind: Callable[[str, str], np.ndarray | None] = cache(self._find_kind)
        self.colour: Callable[[str, str], np.ndarray | None] = cache(self._find_colour)

    def _find_logits(self, part: str) -> np.ndarray:
        """Compare one part of each person with each of the bank's things, [people, things]."""
        return LOGIT_SCALE * self._parts[:, PARTS.index(part)] @ self._space.things.T

    def _odds(self, part: str, ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
        """Return the log-odds that a part shows one of the bank's entries in the mask `ours` and not in `theirs`."""

        def logits(rows: np.ndarray) -> np.ndarray:
            if part in PARTS:
                return self._logits(part)[:, rows[self._kinds != ""]]
            return self._whole @ (LOGIT_SCALE * self._space.vectors[rows]).T  # Only a few rows are ever asked for.

        return _mean_logit(logits(ours)) - _mean_logit(logits(theirs))

    def _between(self, ours: tuple[str, ...], theirs: tuple[str, ...]) -> np.ndarray:
        return self._odds("person", np.isin(self._kinds, ours), np.isin(self._kinds, theirs))

    def somebody(self) -> np.ndarray:
        """That the picture shows a person, and not a cone or a post."""
        return self._odds("person", self._owners == "person", self._owners == NOBODY)

    def female(self) -> np.ndarray:
        return self._between(("woman", "girl"), ("man", "boy"))

    def girl(self) -> np.ndarray:
        """That a child is a girl."""
        return self._between(("girl",), ("boy",))

    def child(self) -> np.ndarray:
        return self._between(_CHILDREN, _ADULTS)

    def long_hair(self) -> np.ndarray:
        is_short = np.char.endswith(self._texts, "short hair")
        return self._odds("head", np.isin(self._kinds, HAIR_KINDS) & (self._colours != "") & ~is_short, is_short)

    def _find_kind(self, part: str, kind: str) -> np.ndarray | None:
        """That a part shows this kind of thing, in any colour. None if the vocabulary is newer than the bank."""
        if kind not in self._kinds:
            return None
        agrees = np.isin(self._kinds, kinds_of(kind))
        # An empty slot, such as the bag's for somebody with none, shows some other part. So every thing is a rival.
        rivals = (self._kinds != "") & (self._owners != "person") if part in PARTS else self._owners == part
        return self._odds(part, agrees, rivals & ~agrees)

    def _find_by_colour(self, what: str) -> dict[str, np.ndarray]:
        part = "head" if what == HAIR else what
        rows = (self._owners == part) & (self._colours != "") & (np.isin(self._kinds, HAIR_KINDS) == (what == HAIR))
        seen = self._parts[:, PARTS.index(part)] - _COLOUR_BODY_SHARE * self._parts[:, -1]
        logits, colours = LOGIT_SCALE * seen @ self._space.vectors[rows].T, self._colours[rows]
        return {colour: _mean_logit(logits[:, colours == colour]) for colour in dict.fromkeys(colours.tolist())}

    def _find_colour(self, what: str, colour: str) -> np.ndarray | None:
        """That one of COLOURED has this colour. None if the bank has nothing to compare."""
        ours = [logits for each, logits in self._by_colour(what).items() if each in shades_of(colour)]
        theirs = [logits for each, logits in self._by_colour(what).items() if not _overlap(each, colour)]
        return _mean_logit(np.stack(ours, 1)) - _mean_logit(np.stack(theirs, 1)) if ours else None

    def of_claim(self, group: str, name: str) -> np.ndarray | None:
        """That an entry of calibration.toml is true."""
        if group == "person":
            return {"female": self.female, "girl": self.girl, "child": self.child, "long hair": self.long_hair}[name]()
        if group == "kind":
            return self.kind(next(thing.part for thing in vocabulary().things.values() if thing.kind == name), name)
        return self.colour(group.removeprefix("colour-of-"), name)
