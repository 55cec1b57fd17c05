"""What `info` and the server's status say of a gallery."""

from collections.abc import Sequence
from typing import Literal

from typing_extensions import TypedDict

from dico_edge.base.times import iso
from dico_edge.gallery.records import ModelFacts, StaticObject
from dico_edge.gallery.store import Gallery
from dico_edge.searching.coverage import coverage
from dico_edge.searching.filters import Filter
from dico_edge.searching.results import Coverage, time_of

ALWAYS_VERIFIED_BYTES = 1 << 30  # Reading a larger gallery right through takes too long to do unasked.


class StaticObjectFacts(TypedDict):
    """A thing that never moves, which its camera has learned to pass over."""

    camera: str
    sighting: str  # The one that stands for it.
    box: list[float]
    since: str | None
    last_seen: str | None


class GalleryFacts(TypedDict):
    kind: Literal["gallery"]
    path: str
    format: int
    sightings: int
    people: int
    fixtures: list[StaticObjectFacts]
    sources: int
    undated_sources: int
    captions: int
    bytes: int
    model: ModelFacts
    retention_seconds: float | None
    max_bytes: int | None
    verified: bool
    coverage: Coverage


class IndexingProgress(TypedDict):
    done: int  # Files.
    waiting: int
    live: int  # Streams.
    running: bool  # Whether `index` or `watch` is at work. If not, files that wait were left by a run that stopped.
    done_in_run: int  # Those of `done` that this run finished, or the one that stopped.


def _static_object_facts(each: StaticObject) -> StaticObjectFacts:
    seen = each.sighting
    return StaticObjectFacts(
        camera=seen.source.camera,
        sighting=seen.id,
        box=seen.view[1:],
        since=time_of(seen),
        last_seen=iso(each.last_seen, seen.source.zone),
    )


def summarise(gallery: Gallery, verify: bool = False) -> GalleryFacts:
    size = gallery.size()
    verify = verify or size < ALWAYS_VERIFIED_BYTES
    if verify:
        gallery.verify()
    coverage_reader = gallery.coverage_reader()
    return GalleryFacts(
        kind="gallery",
        path=str(gallery.path),
        format=gallery.format,
        sightings=gallery.sightings.count(),
        people=gallery.sightings.count_people(),
        fixtures=[_static_object_facts(each) for each in gallery.static_objects.learned()],
        sources=coverage_reader.count_sources(),
        undated_sources=coverage_reader.count_sources(undated=True),
        captions=gallery.captions.count(),
        bytes=size,
        model=gallery.model,
        retention_seconds=gallery.eraser.retention,
        max_bytes=gallery.upkeep.cap,
        verified=verify,
        coverage=coverage([coverage_reader], Filter()),
    )


def indexing_progress(galleries: Sequence[Gallery]) -> IndexingProgress:
    counts = {gallery: gallery.overview.file_counts() for gallery in galleries}
    running = [gallery for gallery in galleries if gallery.overview.is_being_indexed()]
    return IndexingProgress(
        done=sum(each.done for each in counts.values()),
        waiting=sum(each.waiting for each in counts.values()),
        live=sum(counts[gallery].live for gallery in running),
        running=bool(running),
        done_in_run=sum(each.done_in_run for gallery, each in counts.items() if each.waiting or gallery in running),
    )
