"""Descriptions as padded token ids."""

import re
from collections.abc import Sequence

import numpy as np
import tokenizers

from dico_edge.base.errors import DicoError


def _clean(text: str) -> str:
    return re.sub("[\ud800-\udfff]", " ", text)


class Tokenizer:
    def __init__(self, definition: str, length: int, pad_id: int) -> None:
        self.definition, self.length, self.pad_id = definition, length, pad_id
        try:
            self._inner = tokenizers.Tokenizer.from_str(definition)
        except Exception as error:  # The library raises nothing narrower.
            raise DicoError(f"tokenizer.json is damaged: {error}") from error
        self._inner.no_padding()
        self._inner.enable_truncation(length)
        self._inner.encode_special_tokens = True  # A typed "</s>" stays text.

    def __call__(self, texts: Sequence[str]) -> dict[str, np.ndarray]:
        """`ids` [batch, length] and `lengths` [batch], which count the start and end markers."""
        ids = np.full((len(texts), self.length), self.pad_id, np.int32)
        lengths = np.zeros(len(texts), np.int32)
        for row, text in enumerate(texts):
            found = self._inner.encode(_clean(text)).ids
            ids[row, : len(found)], lengths[row] = found, len(found)
        return {"ids": ids, "lengths": lengths}

    def cut_off(self, text: str) -> str:
        """The end of the text that the model will not read."""
        encoding = self._inner.encode(_clean(text))
        if not encoding.overflowing:
            return ""
        return text[max(end for _, end in encoding.offsets) :].strip()

    def words(self, text: str) -> list[tuple[str, list[int]]]:
        """Each word that the model reads, with the positions of its tokens."""
        offsets = self._inner.encode(_clean(text)).offsets
        words = [
            (
                word[0],
                [place for place, (start, end) in enumerate(offsets) if start < word.end() and end > word.start()],
            )
            for word in re.finditer(r"\w+(?:['-]\w+)*", text)
        ]
        return [(word, places) for word, places in words if places]
