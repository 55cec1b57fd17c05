"""Why a hit matched: which parts fit, where each slot looked, and which words it read."""

import numpy as np

from dico_edge.gallery.store import Gallery
from dico_edge.imaging.pictures import from_jpeg
from dico_edge.runtime.model import Model
from dico_edge.scoring.bank import PARTS
from dico_edge.scoring.phrasing import slot_of
from dico_edge.scoring.score import Embeddings, unit
from dico_edge.scoring.scorers import PartScorer, Scores
from dico_edge.searching.queries import GalleryScorer, Query
from dico_edge.searching.results import Hit, PartFit, SlotMatch, WordWeight, as_asked, phrase_fits

WORDS_A_SLOT = 3


def part_fits(query: Query, scores: Scores, column: int) -> list[PartFit]:
    """For one of the people scored. There are none without words, or without part slots."""
    return phrase_fits(query.words.reading.phrases if query.words else (), scores, column)


def _shaded(weights: np.ndarray, grid: list[int]) -> list[list[float]]:
    return np.round(weights.astype(float), 2).reshape(grid).tolist()


def _words_read(model: Model, query: Query, slot: int) -> list[WordWeight]:
    if query.words is None or (attention := query.words.description.embedding.attention) is None:
        return []
    weights = [
        WordWeight(word=word, weight=round(float(attention[0, slot, places].sum()), 3))
        for word, places in model.bundle.tokenizer.words(query.words.reading.sentence)
    ]
    return sorted(weights, key=lambda entry: -entry["weight"])[:WORDS_A_SLOT]


def _concept_slots(
    model: Model, query: Query, stored: Embeddings, seen: Embeddings, grid: list[int]
) -> list[SlotMatch]:
    asked = query.words.description.embedding if query.words else query.like[0].embedding
    if asked.slots is None or stored.slots is None or seen.attention is None:
        return []
    count = asked.slots.shape[1]
    scores = (unit(stored.slots.reshape(count, -1)) * unit(asked.slots.reshape(count, -1))).sum(axis=1)
    return [
        SlotMatch(
            name=str(slot + 1),
            score=round(float(scores[slot]), 3),
            words=_words_read(model, query, slot),
            map=_shaded(attention / attention.max(), grid),
        )
        for slot, attention in enumerate(seen.attention[0])
    ]


def _part_slots(
    scorer: PartScorer, query: Query, hit: Hit, stored: Embeddings, seen: Embeddings, grid: list[int]
) -> list[SlotMatch]:
    """With words, each slot that was asked about and its worst fit. With a picture, every slot and its likeness."""
    assert seen.part_maps is not None
    maps = [_shaded(weights, grid) for weights in seen.part_maps[0]]
    if query.words is None:
        cosines = (scorer.space.looks(query.like[0].embedding) * scorer.space.looks(stored)).sum(axis=2)[0]
        return [
            SlotMatch(name=name, score=round(float(cosines[slot]), 3), words=[], map=maps[slot])
            for slot, name in enumerate(PARTS)
        ]
    found = []
    for slot, name in enumerate(PARTS):
        fits = [
            fit for phrase, fit in zip(query.words.reading.phrases, hit.parts, strict=True) if slot_of(phrase) == slot
        ]
        if fits:
            words = [WordWeight(word=as_asked(fit["text"], fit["wanted"]), weight=1 / len(fits)) for fit in fits]
            found.append(SlotMatch(name=name, score=min(fit["fit"] for fit in fits), words=words, map=maps[slot]))
    return found


def explain(model: Model, query: Query, hits: list[Hit], galleries: list[Gallery]) -> None:
    """Fill in the `slots` of each hit, which is given with its gallery. A model with no slots has nothing to add."""
    if not hits or (grid := model.manifest.grid) is None:
        return
    crops = [gallery.sightings.pictures(hit.id).crops[0] for hit, gallery in zip(hits, galleries, strict=True)]
    encoded = model.encode_crops([from_jpeg(crop) for crop in crops])
    for row, (hit, gallery) in enumerate(zip(hits, galleries, strict=True)):
        stored = gallery.sightings.for_scoring(keys := [gallery.sightings.get(hit.id).key], model.scorer).embeddings
        seen = encoded[row : row + 1]
        hit.slots = _concept_slots(model, query, stored, seen, grid)
        if isinstance(model.scorer, PartScorer):
            hit.parts = part_fits(query, query.scores(GalleryScorer(model.scorer, gallery, stored, keys=keys)), 0)
            hit.slots = _part_slots(model.scorer, query, hit, stored, seen, grid) + hit.slots
