"""How a sighting's embedding is stored."""

import zlib
from collections.abc import Sequence

import numpy as np

from dico_edge.gallery.database import LISTED, REBUILD, Database, as_list
from dico_edge.gallery.records import ModelFacts, StoredVectors
from dico_edge.scoring.score import Embeddings, to_int8, unit


def _layout(model: ModelFacts) -> np.dtype:
    fields: list[tuple] = [("global", "<f2", model["width"])]
    if model["slot_shape"]:
        fields.append(("slots", "i1", tuple(model["slot_shape"])))
    if model["part_shape"]:
        fields += [("parts", "i1", tuple(model["part_shape"])), ("scan", "i1", model["scan_width"])]
    return np.dtype(fields)


def put_vectors(db: Database, key: int, fingerprint: str, embedding: Embeddings) -> None:
    data = embedding.vectors.astype("<f2").tobytes()
    if embedding.slots is not None:
        # One scale for each slot keeps its blocks' relative sizes, which the slot score needs.
        data += to_int8(embedding.slots.reshape(embedding.slots.shape[1], -1)).tobytes()
    if embedding.parts is not None:
        assert embedding.scan is not None  # The scan files are remade from it, with no model at hand.
        data += to_int8(embedding.parts).tobytes() + embedding.scan.tobytes()
    db.insert("vectors", key=key, fingerprint=fingerprint, data=data, checksum=zlib.crc32(data))


def read_vectors(db: Database, keys: Sequence[int]) -> StoredVectors:
    """Of the keys that exist, in order."""
    with db.transaction(write=False):
        model: ModelFacts = db.get("model")
        statement = f"SELECT key, data, checksum FROM vectors WHERE key IN {LISTED} AND fingerprint = ? ORDER BY key"
        rows = db.rows(statement, as_list(keys), model["fingerprint"])
    if any(zlib.crc32(row["data"]) != row["checksum"] for row in rows):
        raise db.damaged("a vector does not match its checksum", REBUILD)
    stored = np.frombuffer(b"".join(row["data"] for row in rows), _layout(model))
    embeddings = Embeddings(
        unit(stored["global"]),
        slots=stored["slots"].astype(np.float32) if model["slot_shape"] else None,
        parts=unit(stored["parts"]) if model["part_shape"] else None,
        scan=stored["scan"] if model["part_shape"] else None,
    )
    return StoredVectors([row["key"] for row in rows], embeddings)
