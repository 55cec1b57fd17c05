"""Replacing and removing parts of a description, so that what is left still reads as a sentence."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, NamedTuple

ANYBODY = "a person"  # The sentence of a description that has nothing left.
Reason = Literal["companion", "doubt", "race"]
_GAP = "\0"
# The words that led up to something that was removed, as in "and she was wearing a".
_LEAD_IN = "and but or with in a an is was has had he she who wearing carrying walking standing seen"
_LEAD_IN_WORDS = frozenset(_LEAD_IN.split())


@dataclass(frozen=True)
class LeftOut:
    """Words of a description that ask for nothing, and why."""

    text: str
    reason: Reason


class Edit(NamedTuple):
    """Characters `start` to `end` become `text`."""

    start: int
    end: int
    text: str = ""


def _without_lead_in(text: str) -> str:
    words = text.split(" ")
    while words and (not words[-1] or words[-1].lower() in _LEAD_IN_WORDS):
        words.pop()
    return " ".join(words)


def edited(text: str, edits: Iterable[Edit], *, with_lead_ins: bool = False) -> str:
    """Apply the edits, and tidy the punctuation round each gap. `with_lead_ins` also removes what led up to a gap."""
    pieces, reached = [], 0
    for edit in sorted(edits):
        before = text[reached : edit.start]
        pieces += [_without_lead_in(before) if with_lead_ins and not edit.text else before, edit.text or _GAP]
        reached = max(reached, edit.end)
    if not pieces:
        return text
    text = "".join([*pieces, text[reached:]])
    text = re.sub(r"\(\s*\0[\s\0]*\)", _GAP, text)
    text = re.sub(r"[\s,;/.!?]*\0[\s,;/.!?\0]*", _closed_gap, text).strip(" ,;").removeprefix(". ")
    return text if any(character.isalnum() for character in text) else ANYBODY


def _closed_gap(gap: re.Match[str]) -> str:
    """Keep the strongest of the punctuation marks round a gap."""
    return next((f"{mark} " for mark in ".;," if mark in gap[0]), ", " if "/" in gap[0] else " ")
