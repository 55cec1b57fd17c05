"""What a camera has seen and the gallery has not yet taken."""

import threading
from dataclasses import dataclass, replace

from dico_edge.footage.frames import Gap
from dico_edge.footage.labels import Labels
from dico_edge.gallery.records import Batch, Origin

MOST_WAITING = 500  # Sightings of one camera, at about 0.1 MB each. Later ones become a gap.
NOT_STORED = "not stored"


@dataclass(frozen=True)
class Parcel:
    origin: Origin
    labels: Labels
    batch: Batch
    zero: float = 0.0  # The stream's time from which the source counts.


def _joined(earlier: Batch, later: Batch) -> Batch:
    gaps = {(gap.start, gap.cause): gap for gap in earlier.gaps + later.gaps}  # As in the gallery, the later wins.
    early = {record.id: record for record in earlier.early + later.early if record.id in later.following}
    records = earlier.records + later.records
    return replace(later, records=records, gaps=list(gaps.values()), early=list(early.values()))


def _without_surplus(batch: Batch, room: int) -> Batch:
    if not (lost := batch.records[room:]):
        return batch
    spans = [(record.path[0][0], record.path[-1][0]) for record in lost]
    spans += [(gap.start, gap.end) for gap in batch.gaps if gap.cause == NOT_STORED]
    gap = Gap(min(start for start, _ in spans), max(end for _, end in spans), NOT_STORED)
    gaps = [*(each for each in batch.gaps if each.cause != NOT_STORED), gap]
    return replace(batch, records=batch.records[:room], gaps=gaps)


class Outbox:
    """One thread puts, and never waits. Another takes."""

    def __init__(self) -> None:
        self._parcels: list[Parcel] = []
        self._lock = threading.Lock()

    def _add(self, parcel: Parcel) -> None:
        if self._parcels and self._parcels[-1].origin.digest == parcel.origin.digest:
            parcel = replace(parcel, batch=_joined(self._parcels.pop().batch, parcel.batch))
        room = max(0, MOST_WAITING - self.waiting)
        self._parcels.append(replace(parcel, batch=_without_surplus(parcel.batch, room)))

    @property
    def waiting(self) -> int:
        """Sightings."""
        return sum(len(parcel.batch.records) for parcel in self._parcels)

    def put(self, parcel: Parcel) -> None:
        with self._lock:
            self._add(parcel)

    def take(self) -> Parcel | None:
        with self._lock:
            return self._parcels.pop(0) if self._parcels else None

    def put_back(self, parcel: Parcel) -> None:
        with self._lock:
            later, self._parcels = self._parcels, [parcel]
            for each in later:
                self._add(each)
