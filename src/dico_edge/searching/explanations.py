"""Why a hit matched: where each slot looked, and which words it read."""

import numpy as np

from dico_edge.gallery.store import Gallery
from dico_edge.imaging.pictures import from_jpeg
from dico_edge.runtime.model import Model
from dico_edge.scoring.score import unit
from dico_edge.searching.queries import Query
from dico_edge.searching.results import Hit, SlotMatch, WordWeight

WORDS_A_SLOT = 3


def _words_read(model: Model, query: Query, slot: int) -> list[WordWeight]:
    if query.kind != "text" or query.embedding.attention is None:
        return []
    attention = query.embedding.attention[0, slot]
    weights = [
        WordWeight(word=word, weight=round(float(attention[places].sum()), 3))
        for word, places in model.bundle.tokenizer.words(query.label)
    ]
    return sorted(weights, key=lambda entry: -entry["weight"])[:WORDS_A_SLOT]


def explain(model: Model, query: Query, hits: list[Hit], galleries: list[Gallery]) -> None:
    """Fill in the `slots` of each hit, which is given with its gallery. A model with no slots has nothing to add."""
    asked, grid = query.embedding.slots, model.manifest.grid
    if not hits or asked is None or grid is None:
        return
    count = asked.shape[1]
    words = [_words_read(model, query, slot) for slot in range(count)]
    crops = [gallery.sightings.pictures(hit.id).crops[0] for hit, gallery in zip(hits, galleries, strict=True)]
    maps = model.encode_crops([from_jpeg(crop) for crop in crops]).attention
    assert maps is not None
    for hit, gallery, attention in zip(hits, galleries, maps, strict=True):
        stored = gallery.sightings.vectors([gallery.sightings.get(hit.id).key]).embeddings.slots
        assert stored is not None
        scores = (unit(stored.reshape(count, -1)) * unit(asked.reshape(count, -1))).sum(axis=1)
        shaded = np.round(attention.astype(float) / attention.max(axis=1, keepdims=True), 2)
        hit.slots = [
            SlotMatch(score=round(float(scores[slot]), 3), words=words[slot], map=shaded[slot].reshape(grid).tolist())
            for slot in range(count)
        ]
