"""The second model's vectors of the sightings that a thorough search has looked at.

They lie in the table of the gallery's own vectors, under a label of their own. So whatever erases a sighting or
replaces its crops takes them too, `repair` drops a damaged one, and a rebuild clears them. They can be encoded again.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress

import numpy as np

from dico_edge.base.errors import DicoError
from dico_edge.gallery.db.database import Database
from dico_edge.gallery.db.pictures import read_pictures
from dico_edge.gallery.db.vectors import VectorSet, put_vectors, read_vectors
from dico_edge.gallery.records import ModelFacts
from dico_edge.scoring.score import Embeddings, to_int8, unit

_LABEL = "second "  # Then the model's fingerprint.
_PATIENCE_SECONDS = 0.25  # For another program's lock, for each sighting. After that its vectors are not kept.


def _rounded(embedding: Embeddings) -> Embeddings:
    """As it would be read back, so that a search and its repeat give the same scores."""
    slots, parts = embedding.slots, None if embedding.parts is None else unit(to_int8(embedding.parts))
    if slots is not None:
        slots = to_int8(slots.reshape(slots.shape[1], -1)).reshape(slots.shape).astype(np.float32)
    return Embeddings(unit(embedding.vectors.astype(np.float16)), slots=slots, parts=parts)


class SecondVectors:
    def __init__(self, db: Database) -> None:
        self._db = db

    def kept(self, keys: Sequence[int], model: ModelFacts) -> dict[int, Embeddings]:
        """By key, those that are stored and whole."""
        vector_set, found = VectorSet(model, _LABEL + model["fingerprint"]), {}
        for key in keys:
            with suppress(DicoError, TypeError):  # Damage may also turn its bytes into text.
                if (stored := read_vectors(self._db, [key], vector_set)).keys:
                    found[key] = stored.embeddings
        return found

    def add(self, key: int, model: ModelFacts, encode: Callable[[list[bytes]], Embeddings]) -> Embeddings | None:
        """Encode a sighting's crops, and keep the result if the gallery can be written. None if the crops are lost."""
        db, pictures = self._db, None
        with suppress(DicoError), db.transaction(write=False):
            pictures, is_in_view = read_pictures(db, key), db.value("SELECT ? IN (SELECT key FROM unfinished)", key)
        if not (pictures and pictures.crops):
            return None
        embedding = encode(pictures.crops)
        if not is_in_view:  # Or its crops may have been replaced meanwhile.
            with suppress(DicoError), db.waiting_at_most(_PATIENCE_SECONDS), db.transaction():
                db.run("DELETE FROM vectors WHERE key = ? AND fingerprint GLOB ?", key, _LABEL + "*")
                if db.row("SELECT 1 FROM sightings WHERE key = ?", key):
                    put_vectors(db, key, _LABEL + model["fingerprint"], embedding)
        return _rounded(embedding)
