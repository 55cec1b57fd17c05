"""Storing and reading a sighting's embedding."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dico_edge.gallery.db.database import DROP_DAMAGED, LISTED, REBUILD, Database, as_list
from dico_edge.gallery.records import ModelFacts, StoredVectors
from dico_edge.scoring.score import Embeddings, to_int8, unit


@dataclass(frozen=True)
class VectorSet:
    """One model's vectors, a row for each sighting. A gallery holds a second set during a rebuild."""

    model: ModelFacts
    label: str  # Its rows' `fingerprint`. That is the model's own, unless the set before it was of the same model.


def current_vector_set(db: Database) -> VectorSet:
    with db.transaction(write=False):
        model = db.get("model")
        return VectorSet(model, db.get("vector_label", model["fingerprint"]))


def _layout(model: ModelFacts) -> np.dtype:
    fields: list[tuple] = [("global", "<f2", model["width"])]
    if model["slot_shape"]:
        fields.append(("slots", "i1", tuple(model["slot_shape"])))
    if model["part_shape"]:
        fields += [("parts", "i1", tuple(model["part_shape"])), ("scan", "i1", model["scan_width"])]
    return np.dtype(fields)


def put_vectors(db: Database, key: int, label: str, embedding: Embeddings) -> None:
    data = embedding.vectors.astype("<f2").tobytes()
    if embedding.slots is not None:
        # One scale for each slot keeps its blocks' relative sizes, which the slot score needs.
        data += to_int8(embedding.slots.reshape(embedding.slots.shape[1], -1)).tobytes()
    if embedding.parts is not None:
        assert embedding.scan is not None  # The scan files are remade from it, with no model at hand.
        data += to_int8(embedding.parts).tobytes() + embedding.scan.tobytes()
    db.insert("vectors", key=key, fingerprint=label, data=data, checksum=zlib.crc32(data))
    if embedding.grey is not None and embedding.grey[0]:  # A rebuild's embeddings leave this as it is.
        db.insert("grey_sightings", "IGNORE", key=key)


def read_vectors(
    db: Database, keys: Sequence[int], vector_set: VectorSet | None = None, *, skip_damaged: bool = False
) -> StoredVectors:
    """The vectors of those keys that exist, in order of key. They are of the current set unless another is given."""
    with db.transaction(write=False):
        vector_set = vector_set or current_vector_set(db)
        statement = f"""SELECT key, data, checksum, key IN grey_sightings AS grey FROM vectors
                        WHERE key IN {LISTED} AND fingerprint = ? ORDER BY key"""
        rows = db.rows(statement, as_list(keys), vector_set.label)
    damaged = [row["key"] for row in rows if zlib.crc32(row["data"]) != row["checksum"]]
    if damaged and not skip_damaged:
        sighting = db.value("SELECT id FROM sightings WHERE key = ?", damaged[0])
        cause = f"the vector of sighting {sighting} does not match its checksum"
        raise db.damaged(cause, f"{REBUILD} {DROP_DAMAGED}")
    rows = [row for row in rows if row["key"] not in damaged]
    model = vector_set.model
    stored = np.frombuffer(b"".join(row["data"] for row in rows), _layout(model))
    embeddings = Embeddings(
        unit(stored["global"]),
        slots=stored["slots"].astype(np.float32) if model["slot_shape"] else None,
        parts=unit(stored["parts"]) if model["part_shape"] else None,
        scan=stored["scan"] if model["part_shape"] else None,
        grey=np.array([row["grey"] for row in rows], bool),
    )
    return StoredVectors([row["key"] for row in rows], embeddings)
