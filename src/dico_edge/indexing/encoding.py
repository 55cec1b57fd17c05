"""From finished tracks to the records that a gallery stores."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dico_edge.footage.tracks import Track
from dico_edge.gallery.records import Record
from dico_edge.imaging.pictures import from_jpeg
from dico_edge.runtime.model import Model
from dico_edge.scoring.score import Embeddings

ENCODE_BATCH = 128


@dataclass(frozen=True)
class Finished:
    """The tracks that have ended in one source."""

    digest: str
    tracks: Sequence[Track]


def pooled(model: Model, groups: Sequence[Sequence[bytes]]) -> list[Embeddings]:
    """One embedding for each group of crops. The stored JPEG is what is encoded, so a rebuild gives the same."""
    crops = [crop for group in groups for crop in group]
    if not crops:
        return []
    parts = (crops[start : start + ENCODE_BATCH] for start in range(0, len(crops), ENCODE_BATCH))
    embeddings = Embeddings.join([model.encode_crops([from_jpeg(crop) for crop in part]) for part in parts])
    ends = np.cumsum([len(group) for group in groups])
    people = [embeddings[end - len(group) : end].pooled() for end, group in zip(ends, groups, strict=True)]
    return [model.scorer.for_gallery(person) for person in people]  # Singly, so that no batch changes a rounding.


def _crops(track: Track) -> list[bytes]:
    return [view.jpeg for view in track.best_views()]


def _record(digest: str, track: Track, embedding: Embeddings) -> Record:
    best = track.views[0]
    return Record(
        id=hashlib.sha256(f"{digest} {track.start:.3f} {track.number}".encode()).hexdigest()[:16],
        path=track.path,
        view=[best.time, *best.box],
        context=track.context,
        crops=_crops(track),
        embedding=embedding,
    )


def make_records(model: Model, sources: Sequence[Finished]) -> list[list[Record]]:
    """The records of each source, encoded in shared batches."""
    embeddings = iter(pooled(model, [_crops(track) for source in sources for track in source.tracks]))
    return [[_record(source.digest, track, next(embeddings)) for track in source.tracks] for source in sources]
