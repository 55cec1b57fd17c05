"""What `info` and the server's status say of a gallery."""

import time
from collections.abc import Sequence
from typing import Literal

from typing_extensions import TypedDict

from dico_edge.base.times import iso
from dico_edge.gallery.catalogue import Catalogue
from dico_edge.gallery.records import WAITING, Fixture, ModelFacts
from dico_edge.gallery.store import Gallery
from dico_edge.searching.coverage import coverage
from dico_edge.searching.filters import Filter
from dico_edge.searching.results import Coverage, time_of

ALWAYS_VERIFIED_BYTES = 1 << 30  # Reading a larger gallery right through takes too long to do unasked.
LIVE_SECONDS = 60  # A stream that has committed this lately counts as being watched.


class FixtureFacts(TypedDict):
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
    fixtures: list[FixtureFacts]
    sources: int
    undated_sources: int
    captions: int
    bytes: int
    model: ModelFacts
    retention_seconds: float | None
    verified: bool
    coverage: Coverage


class IndexingProgress(TypedDict):
    done: int  # Files.
    waiting: int
    live: int  # Streams.


def _fixture_facts(fixture: Fixture) -> FixtureFacts:
    seen = fixture.sighting
    return FixtureFacts(
        camera=seen.source.camera,
        sighting=seen.id,
        box=seen.view[1:],
        since=time_of(seen),
        last_seen=iso(fixture.last_seen, seen.source.zone),
    )


def summarise(gallery: Gallery, verify: bool = False) -> GalleryFacts:
    size = gallery.size()
    verify = verify or size < ALWAYS_VERIFIED_BYTES
    if verify:
        gallery.verify()
    catalogue = gallery.catalogue()
    return GalleryFacts(
        kind="gallery",
        path=str(gallery.path),
        format=gallery.format,
        sightings=gallery.sightings.count(),
        people=gallery.sightings.count_people(),
        fixtures=[_fixture_facts(fixture) for fixture in gallery.fixtures.learned()],
        sources=len(catalogue.sources),
        undated_sources=sum(source.recorded is None for source in catalogue.sources),
        captions=gallery.captions.count(),
        bytes=size,
        model=gallery.model,
        retention_seconds=gallery.eraser.retention,
        verified=verify,
        coverage=coverage([catalogue], Filter()),
    )


def indexing_progress(catalogues: Sequence[Catalogue]) -> IndexingProgress:
    sources = [source for catalogue in catalogues for source in catalogue.sources]
    files = [source for source in sources if source.kind != "stream"]
    streams = [source for source in sources if source.kind == "stream" and not source.complete]
    done = sum(source.complete for source in files)
    unopened = sum(file.problem == WAITING for catalogue in catalogues for file in catalogue.unread)
    live = sum((source.recorded or 0) + source.seconds > time.time() - LIVE_SECONDS for source in streams)
    return IndexingProgress(done=done, waiting=len(files) - done + unopened, live=live)
