"""From finished tracks to the records that a gallery stores."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from dico_edge.footage.detect.inference_worker import InferenceWorker
from dico_edge.footage.track.crops import View
from dico_edge.footage.track.tracks import Track
from dico_edge.gallery.records import Batch, Record
from dico_edge.imaging.greyscale import is_grey
from dico_edge.imaging.pictures import from_jpeg
from dico_edge.indexing.track_checks import vetted, worth_encoding
from dico_edge.linking.descriptors import part_descriptors
from dico_edge.runtime.model import Model
from dico_edge.scoring.score import Embeddings

ENCODE_BATCH = 128


@dataclass(frozen=True)
class TrackGroup:
    """The tracks that have ended in one source, and their batch, which has no records yet."""

    digest: str
    tracks: Sequence[Track]
    batch: Batch


def _for_gallery(model: Model, views: Embeddings) -> Embeddings:
    return model.scorer.for_gallery(views.pooled())  # Singly, so that no batch changes a rounding.


def pooled(model: Model, groups: Sequence[Sequence[bytes]]) -> list[Embeddings]:
    """One embedding for each group of crops. The stored JPEG is what is encoded, so a rebuild gives the same."""
    crops = [crop for group in groups for crop in group]
    if not crops:
        return []
    parts = (crops[start : start + ENCODE_BATCH] for start in range(0, len(crops), ENCODE_BATCH))
    embeddings = Embeddings.join([model.encode_crops([from_jpeg(crop) for crop in part]) for part in parts])
    ends = np.cumsum([len(group) for group in groups])
    return [_for_gallery(model, embeddings[end - len(group) : end]) for end, group in zip(ends, groups, strict=True)]


def sighting_id(digest: str, track: Track) -> str:
    """It is known from a track's first frame."""
    return hashlib.sha256(f"{digest} {track.start:.3f} {track.number}".encode()).hexdigest()[:16]


def _view_descriptors(model: Model, views: Sequence[Embeddings]) -> np.ndarray | None:
    if len(views) < 2 or not model.manifest.part_shape:
        return None
    return part_descriptors(model.scorer.scan_rows(Embeddings.join(views)))


def _record(model: Model, digest: str, track: Track, encoded: dict[View, Embeddings]) -> Record:
    views = track.best_views()
    embedding = _for_gallery(model, Embeddings.join([encoded[view] for view in views]))
    grey = 2 * sum(is_grey(from_jpeg(view.jpeg)) for view in views) > len(views)  # Lights may come on meanwhile.
    return Record(
        id=sighting_id(digest, track),
        path=track.path,
        view=[views[0].time, *views[0].box],
        context=views[0].context,
        crops=[view.jpeg for view in views],
        embedding=replace(embedding, grey=np.array([grey])),
        motionless=track.motionless,
        view_descriptors=_view_descriptors(model, [encoded[view] for view in views]),
    )


def make_batches(inference: InferenceWorker, track_groups: Sequence[TrackGroup]) -> list[Batch]:
    """Each track group's batch with its records. Their crops share the encoder's batches."""
    model = inference.model
    offered = [[worth_encoding(track) for track in track_group.tracks] for track_group in track_groups]
    views = [view for tracks in offered for track in tracks for view in track.views]
    encoded: dict[View, Embeddings] = {}
    if views:
        embeddings = inference.encode((from_jpeg(view.jpeg) for view in views), len(views))
        encoded = {view: embeddings[row : row + 1] for row, view in enumerate(views)}
    batches = []
    for track_group, tracks in zip(track_groups, offered, strict=True):
        if track_group.batch.kind != "still":  # Everybody in a still picture is kept.
            tracks = [part for track in tracks for part in vetted(model, track, encoded)]
        batches.append(
            replace(track_group.batch, records=[_record(model, track_group.digest, each, encoded) for each in tracks])
        )
    return batches
