"""The bounded queue between a camera session and the writer."""

import threading
from dataclasses import dataclass, replace

from dico_edge.footage.frames import Gap
from dico_edge.footage.metadata.labels import SourceLabels
from dico_edge.gallery.records import Batch, Origin

MOST_WAITING_SIGHTINGS = 500  # For each camera, at about 0.1 MB each. Later ones become a gap.
NOT_STORED = "not stored"


@dataclass(frozen=True)
class PendingWrite:
    """A batch and its source, which are committed together."""

    origin: Origin
    labels: SourceLabels
    batch: Batch
    offset: float = 0.0  # Where the source starts on the ring buffer's clock.


def _joined(earlier: Batch, later: Batch) -> Batch:
    gaps = {(gap.start, gap.cause): gap for gap in earlier.gaps + later.gaps}  # As in the gallery, the later wins.
    early = {record.id: record for record in earlier.early + later.early if record.id in later.following}
    records = earlier.records + later.records
    return replace(later, records=records, gaps=list(gaps.values()), early=list(early.values()))


def _without_surplus(batch: Batch, room: int) -> Batch:
    """Keep the first `room` sightings, and record the time of the rest as a gap."""
    if not (lost := batch.records[room:]):
        return batch
    spans = [(record.path[0][0], record.path[-1][0]) for record in lost]
    spans += [(gap.start, gap.end) for gap in batch.gaps if gap.cause == NOT_STORED]
    gap = Gap(min(start for start, _ in spans), max(end for _, end in spans), NOT_STORED)
    gaps = [*(each for each in batch.gaps if each.cause != NOT_STORED), gap]
    return replace(batch, records=batch.records[:room], gaps=gaps)


class WriteQueue:
    """The camera's thread puts, and never waits. The writer takes. Waiting batches of one source merge into one."""

    def __init__(self) -> None:
        self._pending: list[PendingWrite] = []
        self._lock = threading.Lock()

    def _add(self, pending: PendingWrite) -> None:
        if self._pending and self._pending[-1].origin.digest == pending.origin.digest:
            pending = replace(pending, batch=_joined(self._pending.pop().batch, pending.batch))
        room = max(0, MOST_WAITING_SIGHTINGS - self.waiting)
        self._pending.append(replace(pending, batch=_without_surplus(pending.batch, room)))

    @property
    def waiting(self) -> int:
        """How many sightings are in the queue."""
        return sum(len(pending.batch.records) for pending in self._pending)

    def put(self, pending: PendingWrite) -> None:
        with self._lock:
            self._add(pending)

    def take(self) -> PendingWrite | None:
        with self._lock:
            return self._pending.pop(0) if self._pending else None

    def put_back(self, pending: PendingWrite) -> None:
        """Return a write that failed to the front of the queue."""
        with self._lock:
            later, self._pending = self._pending, [pending]
            for each in later:
                self._add(each)
