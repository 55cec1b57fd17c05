"""Turns a description's phrases into one text vector for each part slot.

A plain phrase such as "red jacket" reuses a vector from the bank of built-in texts. Only a phrase that says more than
any of those goes through the text encoder.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from dico_edge.scoring.bank import PARTS, BankEntry, prompt
from dico_edge.scoring.reading import CLOTHES, Phrase, Reading
from dico_edge.scoring.vocabulary import vocabulary

# The most phrases of one description that go through the text encoder. Each costs as much time as the sentence, and
# encoding all of them gains only 0.25 mAP.
MOST_ENCODED = 2
# The phrases that differ most from the bank's are encoded first. A quality such as "striped" counts 1, and these less.
_LOST_COLOUR_DETAIL = 0.7  # The bank does not have this kind of thing in the phrase's colour.
_SEVERAL_COLOURS_DETAIL = 0.5  # The phrase names more than one colour.
_SHADES = {"dark": ("black", "dark gray", "dark blue"), "light": ("white", "light gray", "beige")}
_MEANS_NOTHING = {"colour", "color", "coloured", "colored"}


@dataclass(frozen=True)
class SlotRecipe:
    """How to build the text slots of a batch of descriptions.

    Stack the bank's vectors and then the encodings of `prompts`. The slots are `weights @` that table.
    """

    prompts: list[str]
    weights: np.ndarray  # [descriptions, parts, bank + prompts]

    @property
    def counts(self) -> np.ndarray:
        """Return the total weight of the phrases in each slot, [descriptions, parts]."""
        return self.weights.sum(axis=2)


def slot_of(phrase: Phrase) -> int | None:
    """Return the index of the part slot that a phrase is compared with, or None if its part has no slot."""
    part = "top" if phrase.part == CLOTHES else phrase.part
    return PARTS.index(part) if part in PARTS else None


def _asked(reading: Reading) -> list[Phrase]:
    return [phrase for phrase in reading.phrases if phrase.wanted and slot_of(phrase) is not None]


class Phrasing:
    """Chooses, for each phrase, between the bank's vectors and the text encoder."""

    def __init__(self, entries: Sequence[BankEntry]) -> None:
        self._entries = entries
        self._coloured_kinds = {entry.kind for entry in entries if entry.colour}
        self._rows = lru_cache(maxsize=4096)(self._find_rows)

    def _find_rows(self, kind: str, colours: tuple[str, ...]) -> list[int]:
        """Find the bank's rows for this kind of thing in these colours, or else for the kind with no colour."""
        kinds = [kind] if kind in self._coloured_kinds else vocabulary().covers.get(kind, [])
        shades = {shade for colour in colours for shade in _SHADES.get(colour, [colour])}
        numbered = list(enumerate(self._entries))
        coloured = [row for row, entry in numbered if entry.kind in kinds and entry.colour in shades]
        return coloured or [row for row, entry in numbered if entry.kind == kind and not entry.colour]

    def _bank_rows(self, phrase: Phrase) -> list[int]:
        return self._rows(phrase.kind or "shirt", phrase.colours)

    def _extra_detail(self, phrase: Phrase) -> float:
        """Rate how much a phrase says that its nearest rows of the bank do not. 0 means nothing."""
        rows = self._bank_rows(phrase)
        if not rows:
            return np.inf
        *before, _ = phrase.text.replace("-", " ").split()
        qualities = set(before) & vocabulary().qualities - _MEANS_NOTHING
        loses_colour = bool(phrase.colours) and not self._entries[rows[0]].colour
        return len(qualities) + _LOST_COLOUR_DETAIL * loses_colour + _SEVERAL_COLOURS_DETAIL * (len(phrase.colours) > 1)

    def _encoded(self, phrases: list[Phrase]) -> list[Phrase]:
        """Choose the phrases that are worth a run of the text encoder."""
        rich = [phrase for phrase in phrases if self._extra_detail(phrase)]
        rich.sort(key=lambda phrase: (phrase.part == "head", -self._extra_detail(phrase)))  # The head counts least.
        return rich[:MOST_ENCODED]

    def prompts(self, readings: Sequence[Reading]) -> list[str]:
        """Return the texts that must be encoded in addition to the sentences, each once."""
        return list(dict.fromkeys(prompt(each.text) for reading in readings for each in self._encoded(_asked(reading))))

    def recipe(self, readings: Sequence[Reading]) -> SlotRecipe:
        prompts = self.prompts(readings)
        weights = np.zeros((len(readings), len(PARTS), len(self._entries) + len(prompts)), np.float32)
        for number, phrases in enumerate(map(_asked, readings)):
            sharing, encoded = Counter(map(slot_of, phrases)), self._encoded(phrases)
            for phrase in phrases:
                slot, rows = slot_of(phrase), self._bank_rows(phrase)
                if phrase in encoded:
                    rows = [len(self._entries) + prompts.index(prompt(phrase.text))]
                if rows:
                    weights[number, slot, rows] += 1 / len(rows) / sharing[slot] ** 0.5
        return SlotRecipe(prompts, weights)
