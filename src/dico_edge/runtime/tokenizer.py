"""Descriptions as padded token ids.

tokenizers 1.0 has another API than 0.x, and reports no offsets. So the library only turns text into ids, and
truncation and the places of words are worked out here, in one way for both.
"""

import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import tokenizers

from dico_edge.base.errors import DicoError

_WORD = re.compile(r"\w+(?:['-]\w+)*")
_WORD_OR_MARK = re.compile(rf"{_WORD.pattern}|\S")


class _Library:
    """Either release of tokenizers, with no padding or truncation. A typed "</s>" stays text."""

    def __init__(self, definition: str) -> None:
        loaded: Any = tokenizers.Tokenizer.from_str(definition)
        self._options: dict[str, Any] = {}
        if tokenizers.__version__.startswith("0."):
            loaded.no_padding()
            loaded.no_truncation()
            loaded.encode_special_tokens = True
            self._inner = loaded
        else:
            self._inner = loaded.compile()
            self._options = {"padding": None, "truncation": None, "encode_special_tokens": True}
        self.space: int | None = self._inner.token_to_id("\u2581")  # SentencePiece's token for a space on its own.

    def ids(self, text: str, *, markers: bool = False) -> list[int]:
        text = re.sub("[\ud800-\udfff]", " ", text)
        return self._inner.encode(text, add_special_tokens=markers, **self._options).ids


def _shared_start(ids: list[int], others: list[int]) -> int:
    """How many ids two lists begin with in common."""
    differing = (place for place, (one, other) in enumerate(zip(ids, others, strict=False)) if one != other)
    return next(differing, min(len(ids), len(others)))


class Tokenizer:
    """A model's vocabulary.

    Args:
        definition: The text of tokenizer.json. It is kept as given, since a bundle's fingerprint hashes it.
        length: The most tokens that the model reads, with its start and end markers.
        pad_id: What fills the rest of a row.
    """

    def __init__(self, definition: str, length: int, pad_id: int) -> None:
        self.definition, self.length, self.pad_id = definition, length, pad_id
        try:
            self._library = _Library(definition)
        except Exception as error:  # The library raises nothing narrower.
            raise DicoError(f"tokenizer.json is damaged: {error}") from error
        markers = self._library.ids("", markers=True)
        leading = _shared_start(markers, self._library.ids("a", markers=True))
        self._start, self._end = markers[:leading], markers[leading:]
        self._room = length - len(markers)

    def __call__(self, texts: Sequence[str]) -> dict[str, np.ndarray]:
        """`ids` [batch, length] and `lengths` [batch], which count the start and end markers."""
        ids = np.full((len(texts), self.length), self.pad_id, np.int32)
        lengths = np.zeros(len(texts), np.int32)
        for row, text in enumerate(texts):
            found = self._start + self._library.ids(text)[: self._room] + self._end
            ids[row, : len(found)] = found
            lengths[row] = len(found)
        return {"ids": ids, "lengths": lengths}

    def _spans(self, text: str, pieces: re.Pattern[str]) -> Iterator[tuple[re.Match[str], range]]:
        """Each piece of a text with the places of its tokens, found by encoding the text up to each end of it."""
        whole = self._library.ids(text)
        for piece in pieces.finditer(text):
            first = _shared_start(self._library.ids(text[: piece.start()].rstrip()), whole)
            if first and whole[first : first + 1] == [self._library.space]:
                first += 1
            through = self._library.ids(text[: piece.end()])
            stop = _shared_start(through, whole)
            if stop < len(through):  # Its last token runs on into the next piece, as when a comma is dropped.
                stop += 1
            yield piece, range(first, stop)

    def cut_off(self, text: str) -> str:
        """The end of the text, from the first word that the model will not read in full."""
        if len(self._library.ids(text)) <= self._room:
            return ""
        unread = (piece.start() for piece, places in self._spans(text, _WORD_OR_MARK) if places.stop > self._room)
        return text[next(unread, len(text)) :].strip()

    def words(self, text: str) -> list[tuple[str, list[int]]]:
        """Each word that the model reads, with the positions of its tokens."""
        words = []
        for word, places in self._spans(text, _WORD):
            if places.start >= self._room:
                break
            if positions := [len(self._start) + place for place in places if place < self._room]:
                words.append((word[0], positions))
        return words
