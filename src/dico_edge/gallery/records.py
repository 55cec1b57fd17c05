"""What indexing hands to the store."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from dico_edge.footage.frames import Gap
from dico_edge.footage.tracks import Track
from dico_edge.imaging.pictures import from_jpeg
from dico_edge.runtime.model import Model
from dico_edge.scoring.score import Embeddings

ENCODE_BATCH = 128


@dataclass(frozen=True)
class Record:
    """A sighting that is ready to be stored."""

    id: str
    path: list[list[float]]
    view: list[float]
    context: bytes
    crops: list[bytes]
    embedding: Embeddings


@dataclass(frozen=True)
class Batch:
    """A source's new sightings and how far it has been read, which are committed together."""

    kind: str
    records: list[Record]
    seconds: float
    complete: bool
    gaps: list[Gap] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    metadata: str | None = None
    seekable: bool = True
    resume: str | None = None
    sampled: int = 0
    detected: int = 0


def pooled(model: Model, groups: Sequence[Sequence[bytes]]) -> list[Embeddings]:
    """One embedding for each group of crops. The stored JPEG is what is encoded, so a rebuild gives the same."""
    crops = [crop for group in groups for crop in group]
    if not crops:
        return []
    parts = (crops[start : start + ENCODE_BATCH] for start in range(0, len(crops), ENCODE_BATCH))
    embeddings = Embeddings.join([model.encode_crops([from_jpeg(crop) for crop in part]) for part in parts])
    ends = np.cumsum([len(group) for group in groups])
    return [embeddings[end - len(group) : end].pooled() for end, group in zip(ends, groups, strict=True)]


def make_records(model: Model, sources: Sequence[tuple[str, Sequence[Track]]]) -> list[list[Record]]:
    """Encode the tracks of several sources, each given with its digest, in shared batches."""
    crops = [[view.jpeg for view in track.best_views()] for _, tracks in sources for track in tracks]
    encoded = zip(crops, pooled(model, crops), strict=True)

    def record(digest: str, track: Track) -> Record:
        name = hashlib.sha256(f"{digest} {track.start:.3f} {track.number}".encode()).hexdigest()[:16]
        return Record(name, track.path, [track.views[0].time, *track.views[0].box], track.context, *next(encoded))

    return [[record(digest, track) for track in tracks] for digest, tracks in sources]
