"""Records of the people who are still in a camera's view, so that an alert need not wait for them to go."""

from dataclasses import replace

from dico_edge.footage.detect.inference_worker import InferenceWorker
from dico_edge.footage.track.scanner import Scanner
from dico_edge.footage.track.tracks import Track
from dico_edge.gallery.records import Batch, Record
from dico_edge.indexing.encoding import TrackGroup, make_batches, sighting_id

# A view of this many times the last one's quality is encoded too. Less costs more model runs and more false alarms.
BETTER_VIEW_RATIO = 1.25


class EarlySightings:
    """Each record has the id that its whole sighting will have, its best view so far, and its path up to now."""

    def __init__(self, inference: InferenceWorker, scanner: Scanner, digest: str) -> None:
        self._inference, self._scanner, self._digest = inference, scanner, digest
        self._tried: dict[str, float] = {}  # By id, the quality of the last view that was encoded.
        self._records: dict[str, Record] = {}
        self._looked = -1.0  # How far the scanner had searched at the last call of `records`.

    def following(self) -> frozenset[str]:
        """The ids of everybody who is being tracked."""
        return frozenset(sighting_id(self._digest, track) for track in self._scanner.following)

    def _well_seen(self) -> dict[str, Track]:
        return {sighting_id(self._digest, track): track for track in self._scanner.well_seen()}

    def _has_better_view(self, name: str, track: Track) -> bool:
        return track.views[0].quality > BETTER_VIEW_RATIO * self._tried.get(name, -1)

    @property
    def has_news(self) -> bool:
        """Whether anybody has a better view, or has moved and so may have entered a zone."""
        if self._scanner.searched_until == self._looked:
            return False
        return any(track.velocity or self._has_better_view(name, track) for name, track in self._well_seen().items())

    def records(self, *, hurried: bool) -> list[Record]:
        """A record for each person who is clearly in view. When `hurried`, nobody's is encoded a second time."""
        self._looked, following, tracks = self._scanner.searched_until, self.following(), self._well_seen()
        self._tried = {name: quality for name, quality in self._tried.items() if name in following}
        self._records = {name: record for name, record in self._records.items() if name in following}
        fresh = []
        for name, track in tracks.items():
            if self._has_better_view(name, track) and not (hurried and name in self._records):
                self._tried[name] = track.views[0].quality
                fresh.append(replace(track, views=track.views[:1]))
        if fresh:
            track_group = TrackGroup(
                self._digest, self._scanner.checked(fresh), Batch("stream", [], 0.0, complete=False)
            )
            self._records |= {record.id: record for record in make_batches(self._inference, [track_group])[0].records}
        known = [name for name in tracks if name in self._records]
        return [replace(self._records[name], path=list(tracks[name].path)) for name in known]
