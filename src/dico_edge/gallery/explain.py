"""Why a hit matched: where each slot looked, and which words it read."""

import numpy as np

from dico_edge.gallery.search import Hit, Query, Searcher
from dico_edge.imaging.pictures import from_jpeg
from dico_edge.scoring.score import unit

WORDS_A_SLOT = 3


def explain(searcher: Searcher, query: Query, hits: list[Hit]) -> None:
    """Fill in each hit's `slots`. A model with no slots has nothing to add to the global score."""
    model, asked = searcher.model, query.embedding
    if not hits or asked.slots is None or model.manifest.grid is None:
        return
    count = asked.slots.shape[1]
    words: list[list[dict]] = [[] for _ in range(count)]
    if query.kind == "text" and asked.attention is not None:
        spans = model.bundle.tokenizer.words(query.label)
        for slot, attention in enumerate(asked.attention[0]):
            weights = [{"word": word, "weight": round(float(attention[places].sum()), 3)} for word, places in spans]
            words[slot] = sorted(weights, key=lambda entry: -entry["weight"])[:WORDS_A_SLOT]  # type: ignore[operator]
    galleries = [searcher.gallery_of(hit.id) for hit in hits]
    crops = [from_jpeg(gallery.pictures(hit.id)[1]) for gallery, hit in zip(galleries, hits, strict=True)]
    maps = model.encode_crops(crops).attention
    assert maps is not None
    for hit, gallery, attention in zip(hits, galleries, maps, strict=True):
        stored = gallery.vectors([gallery.find(hit.id)["key"]])[1].slots
        assert stored is not None
        scores = (unit(stored.reshape(count, -1)) * unit(asked.slots.reshape(count, -1))).sum(axis=1)
        shaded = np.round(attention / attention.max(axis=1, keepdims=True), 2).astype(float).round(2)
        hit.slots = [
            {"score": round(float(score), 3), "words": read, "map": grid.reshape(model.manifest.grid).tolist()}
            for score, read, grid in zip(scores, words, shaded, strict=True)
        ]
