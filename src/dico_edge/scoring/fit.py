"""Judges each phrase of a description on each person: the chance that it is true, and whether it is plainly false.

The two differ for a rare thing. A true child may have only one chance in five, and must still be found. So a phrase is
plainly false only where looking at the person has also made it much less likely than it was before.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from dico_edge.scoring.calibration import Belief, Calibrations, calibrations, child_by_height, log_chance, logit
from dico_edge.scoring.evidence import BankEvidence, coloured_part
from dico_edge.scoring.reading import CLOTHES, Phrase, Reading
from dico_edge.scoring.reading.ages import ADULT, CHILD, CHILDREN, TEENAGER, YOUNG
from dico_edge.scoring.score import Embeddings
from dico_edge.scoring.space import PartSpace
from dico_edge.scoring.vocabulary import vocabulary

PLAINLY_NOT = 0.2  # A misfit has less than this chance of being true.
# And looking has cut the odds of one of its claims, or of the whole phrase, by this many nats.
# Less makes fewer strangers strong, and loses more true matches.
MISFIT_NATS = {"age": 1.5, "youth": 3.5, "sex": 2.0, "child's sex": 3.5, "colour": 2.5, "kind": 3.0, "phrase": 3.0}
# The fit of a phrase that cannot be judged. A program that reads only the number neither ticks nor crosses it.
UNJUDGED_FIT = 0.4
EVERYBODY_HAS = ("hair", "top", "shoes")  # Only their colour says anything.
# Scales the evidence against a garment when the description names several for one part, since one may hide another.
_LAYERED_WEIGHT = 0.3
TOO_SMALL_FOR_COLOUR = {"glasses", "sunglasses", "beard", "headphones", "tie", "scarf", "lanyard", "socks", "hood"}
# Somebody as tall as the others must look like a child to pass for one, since blur makes a small adult look young.
# Raising this holds down more of the children who are tall.
_FULL_HEIGHT_WEIGHT = 1.5
_NOBODY_EVIDENCE = -1.0  # Under this a picture shows a cone or a post, of which no sex or age is true.
_AMPLE_MARGIN = 20.0  # Of a phrase that nothing counts against.
# Qualities that add nothing to a phrase's kind and colour, or that are judged with them.
_PLAIN_QUALITIES = {
    "colour",
    "color",
    "coloured",
    "colored",
    "bright",
    "deep",
    "hot",
    "very",
    "casual",
    "plain",
    "solid",
}
_QUALITIES_OF_KINDS = {
    "hair": {"long", "short"},
    "jeans": {"denim", "jean", "long"},
    "trousers": {"long"},
    **dict.fromkeys(("boy", "girl", "child"), frozenset({"young", "little", "small", "tiny", "old", "school"})),
    **dict.fromkeys(("man", "woman"), frozenset({"adult"})),
}


@dataclass(frozen=True)
class Fits:
    """One description's phrases, judged on some people. Each array is [phrases, people]."""

    odds: np.ndarray  # The log-odds that the phrase is true, or that an excluded thing is absent, as far as is judged.
    margin: np.ndarray  # How far it is from being plainly false, in nats. Under 0 it is a misfit.
    judged: np.ndarray  # False where something that cannot be judged would decide it.

    @property
    def misfit(self) -> np.ndarray:
        return self.judged & (self.margin < 0)

    @property
    def shown(self) -> np.ndarray:
        """The `fit` that a user sees."""
        return np.where(self.judged, np.exp(log_chance(self.odds)), UNJUDGED_FIT)


@dataclass(frozen=True)
class _Claim:
    """One of the statements that a phrase makes. "A red jacket" says that the top is a jacket, and that it is red."""

    about: str  # A key of MISFIT_NATS.
    belief: Belief | None  # None if it cannot be judged.
    suspicion: np.ndarray | float = 0.0  # Nats that count towards a misfit, beyond what the belief holds.


def unjudged_words(phrase: Phrase) -> list[str]:
    """List the words of a phrase that no picture can confirm, such as "striped", or a kind that is too small to see."""
    known, words = calibrations(), re.findall(r"\w+", phrase.text)
    if phrase.part == "person":
        whole = phrase.kind == "child" and phrase.age != CHILD
    else:
        whole = phrase.kind not in (None, *EVERYBODY_HAS, *known["kind"])
        whole |= phrase.kind in EVERYBODY_HAS and len(words) == 1  # True of all but a few, and never worth a tick.
    if whole:
        return [phrase.text]
    named = {word for name in _long_names() if _holds(words, name) for word in name}
    qualities = vocabulary().qualities - _PLAIN_QUALITIES - _QUALITIES_OF_KINDS.get(phrase.kind or "", set()) - named
    found = [word for word in words if word in qualities]
    if phrase.part == "person" and phrase.age == TEENAGER:
        found = found or [f"the age of a {phrase.text}"]
    if phrase.colours and not _colour_groups(phrase):
        found.append(f"the colour of {phrase.kind}")
    elif len(phrase.colours) > 1 and "or" not in words:
        found.append(" and ".join(phrase.colours) + " together")
    return found


@cache
def _long_names() -> list[tuple[str, ...]]:
    return [name for name in (*vocabulary().things, *vocabulary().colours) if len(name) > 1]


def _holds(words: list[str], name: tuple[str, ...]) -> bool:
    """Whether the words hold a name of several, such as "high heels", whose first is then no quality."""
    return name[0] in words and " ".join(name) in " ".join(words)


def _colour_groups(phrase: Phrase) -> list[str]:
    """Where a phrase's colour is looked for. A colour by itself may be on either half."""
    places = ["top", "bottom"] if phrase.part == CLOTHES else [coloured_part(phrase.part, phrase.kind)]
    judged = [each for each in places if set(calibrations().get(f"colour-of-{each}", ())) & set(phrase.colours)]
    return [] if phrase.kind in TOO_SMALL_FOR_COLOUR else judged


def _either(beliefs: Sequence[Belief]) -> Belief:
    return Belief(np.max([each.odds for each in beliefs], axis=0), max(each.prior for each in beliefs))


def _odds_of(log_chances: np.ndarray) -> np.ndarray:
    below_one = np.minimum(log_chances, -1e-6)
    return below_one - np.log(-np.expm1(below_one))


def _margin(odds: np.ndarray, prior: np.ndarray | float, nats: np.ndarray | float) -> np.ndarray:
    """Under 0 where a statement is unlikely, and looking has cut its odds by more than `nats`."""
    return np.maximum(odds - logit(PLAINLY_NOT), odds - prior + nats)


class PhraseFits:
    """Judges any number of descriptions on the same people."""

    def __init__(self, space: PartSpace, people: Embeddings, lines: Calibrations | None = None) -> None:
        self._lines = lines or calibrations()
        self._evidence, self._count = BankEvidence(space, people), len(people)
        self._grey = np.zeros(len(people), bool) if people.grey is None else people.grey
        self._heights = np.full(len(people), np.nan) if people.heights is None else people.heights
        self._judged: Callable[[Phrase, bool], tuple[np.ndarray, ...]] = cache(self._judge)

    def _of_person(self, phrase: Phrase) -> list[_Claim]:
        known, evidence, claims = self._lines["person"], self._evidence, []
        if phrase.age in (*CHILDREN, ADULT):
            child = known["child"].belief(evidence.child())
            by_height = child_by_height(self._heights)
            child = replace(child, odds=child.odds + by_height)
            if phrase.age == ADULT:
                claims.append(_Claim("age", child.negated()))
            else:
                suspicion = _FULL_HEIGHT_WEIGHT * np.maximum(-by_height, 0)
                claims.append(_Claim("youth" if phrase.age == YOUNG else "age", child, suspicion))
        if phrase.kind != "child":
            name, found = ("girl", evidence.girl()) if phrase.age in CHILDREN else ("female", evidence.female())
            female = known[name].belief(found)
            about = "child's sex" if phrase.age in CHILDREN else "sex"
            claims.append(_Claim(about, female if phrase.kind in ("woman", "girl") else female.negated()))
        return claims

    def _of_thing(self, phrase: Phrase) -> list[_Claim]:
        if phrase.kind == "hair" and len(lengths := {"long", "short"} & set(re.findall(r"\w+", phrase.text))) == 1:
            long = self._lines["person"]["long hair"].belief(self._evidence.long_hair())
            return [_Claim("kind", long if "long" in lengths else long.negated())]
        if phrase.kind is None or phrase.kind in EVERYBODY_HAS:
            return []
        known, found = self._lines["kind"].get(phrase.kind), self._evidence.kind(phrase.part, phrase.kind)
        return [_Claim("kind", known.belief(found) if known and found is not None else None)]

    def _of_colour(self, phrase: Phrase) -> list[_Claim]:
        beliefs = [
            known.belief(found)
            for what in _colour_groups(phrase)
            for colour in phrase.colours
            if (known := self._lines[f"colour-of-{what}"].get(colour))
            and (found := self._evidence.colour(what, colour)) is not None
        ]
        return [_Claim("colour", _either(beliefs))] if beliefs else []

    def _judge(self, phrase: Phrase, is_layered: bool) -> tuple[np.ndarray, ...]:
        """Return one row of each of the arrays in `Fits`."""
        is_person = phrase.part == "person"
        claims = self._of_person(phrase) if is_person else self._of_thing(phrase) + self._of_colour(phrase)
        chance, prior = np.zeros(self._count), np.zeros(self._count)  # Logs of the product over the claims.
        margin, weight = np.full(self._count, _AMPLE_MARGIN), _LAYERED_WEIGHT if is_layered else 1.0
        for claim in claims:
            if belief := claim.belief:
                counts = ~self._grey if claim.about == "colour" else True
                chance += np.where(counts, log_chance(belief.odds), 0)
                prior += np.where(counts, log_chance(np.array(belief.prior)), 0)
                alone = _margin(belief.odds, belief.prior, MISFIT_NATS[claim.about] / weight - claim.suspicion)
                margin = np.where(counts, np.minimum(margin, alone), margin)
        most = max(MISFIT_NATS[about] for about in ("phrase", *(claim.about for claim in claims)))
        together = _margin(_odds_of(chance), _odds_of(prior), most / weight)
        margin = np.minimum(margin, together)
        if is_person:
            margin = np.minimum(margin, self._evidence.somebody() - _NOBODY_EVIDENCE)
        odds = _odds_of(np.where(margin < 0, np.minimum(chance, np.log(PLAINLY_NOT)), chance))
        # What cannot be confirmed can still be ruled out by the rest: a blue top is no striped red one.
        is_whole = not unjudged_words(phrase) and all(claim.belief for claim in claims)
        judged = (is_whole | (odds < 0)) & ~(self._grey & bool(phrase.colours))
        if phrase.wanted:
            return odds, margin, judged
        counts = any(claim.belief for claim in claims) & ~(self._grey & bool(phrase.colours))
        absent = np.where(counts, -odds, _AMPLE_MARGIN)
        return absent, np.where(judged & counts, absent - logit(PLAINLY_NOT), _AMPLE_MARGIN), judged & counts

    def of(self, reading: Reading) -> Fits:
        """Judge every phrase of a description. An excluded thing fits when it is absent."""
        worn = [each.part for each in reading.phrases if each.wanted and each.part in ("top", "bottom", "bag")]
        rows = [self._judged(phrase, phrase.wanted and worn.count(phrase.part) > 1) for phrase in reading.phrases]
        odds, margin, judged = (np.array([row[each] for row in rows]).reshape(-1, self._count) for each in range(3))
        return Fits(odds.astype(np.float32), margin.astype(np.float32), judged.astype(bool))
