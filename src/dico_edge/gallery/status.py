"""A gallery's status: its cameras, what is at work on it and how far that has come, and a pending change of model."""

import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from typing_extensions import TypedDict

from dico_edge.gallery.camera_limit import NO_LIMIT, CameraLimit
from dico_edge.gallery.db.counters import count_in, counted_on
from dico_edge.gallery.db.database import LISTED, Database, as_list
from dico_edge.gallery.db.sqlite_file import ALERTER_LOCK, INDEXER_LOCK, is_locked
from dico_edge.gallery.errors import NotWritable
from dico_edge.gallery.operator.audit import PATIENCE_SECONDS
from dico_edge.gallery.query.coverage import LIVE_SECONDS
from dico_edge.gallery.records import WAITING, ModelFacts
from dico_edge.linking.grouping import WALK

if TYPE_CHECKING:
    from filelock import BaseFileLock

# For how long after a sighting is stored its clip counts as coming. A live sighting lasts 30 s at most.
CLIP_AWAITED_SECONDS = 90.0
_FRAMES_OFFERED = 20


@dataclass(frozen=True)
class CameraSpan:
    camera: str
    first: float | None  # Unix times; None with no dated footage.
    last: float | None
    zone: str


@dataclass(frozen=True)
class FileCounts:
    done: int
    done_in_run: int
    waiting: int
    stream_ends: list[float]  # Of the streams that are still open, as Unix times.

    @property
    def live(self) -> int:
        return sum(end > time.time() - LIVE_SECONDS for end in self.stream_ends)


class ModelSwapOffer(TypedDict):
    """A model whose vectors `index --rebuild` has staged, and that it asks the running `watch` to switch to."""

    model: ModelFacts
    refusal: str | None


class Overview:
    def __init__(self, db: Database, limit: CameraLimit = NO_LIMIT) -> None:
        self._db, self._limit = db, limit
        self._counted: tuple[object, FileCounts] | None = None

    @property
    def revision(self) -> int:
        """It changes whenever what searches see does."""
        return self._db.get("revision")

    @property
    def arrivals(self) -> int:
        """A count that rises only when somebody new is stored: not for more footage, nor for more of the same walk."""
        return counted_on(self._db, "arrivals", self._limit)

    def count_arrivals(self, keys: Sequence[int]) -> None:
        """Call it in the transaction that has stored and linked some sightings."""
        statement = f"""SELECT key FROM sightings LEFT JOIN appearances USING (key)
                        WHERE key IN {LISTED} AND echoes IS NULL
                        AND NOT EXISTS (SELECT 1 FROM links WHERE later = key AND kind = '{WALK}' AND holds)"""
        if keys:
            count_in(self._db, "arrivals", self._db.column(statement, as_list(keys)))

    def cameras(self) -> list[CameraSpan]:
        statement = """SELECT camera, min(begins), max(ends),
                              coalesce(max(zone) FILTER (WHERE day IS NOT NULL), max(zone))
                       FROM stretches GROUP BY camera"""
        return [CameraSpan(*row) for row in self._db.rows(statement) if self._limit.allows(row[0])]

    def newest_on(self, camera: str) -> list[int]:
        """The keys of a few sightings, the last stored first."""
        statement = """SELECT key FROM sightings CROSS JOIN sources ON sources.id = source
                       WHERE camera = ? ORDER BY key DESC LIMIT ?"""
        return self._db.column(statement, camera, _FRAMES_OFFERED)

    def _last_source(self) -> int:
        return self._db.value("SELECT seq FROM sqlite_sequence WHERE name = 'sources'") or 0

    def begin_run(self) -> None:
        """Note what earlier runs finished, so that this one's progress can be told from theirs."""
        db = self._db
        run = {
            "last_source": self._last_source(),
            "unfinished": db.column("SELECT id FROM sources WHERE NOT complete"),
        }
        if run != db.get("run"):
            with suppress(NotWritable), db.waiting_at_most(PATIENCE_SECONDS):  # The run's first commit will say so.
                db.set("run", run)

    def offer(self) -> ModelSwapOffer | None:
        return self._db.get("offer")

    def set_offer(self, offer: ModelSwapOffer | None) -> None:
        if offer != self.offer():
            self._db.set("offer", offer)

    def labelled(self) -> dict[str, str]:
        """For each watched folder, a key of the stated cameras and zones that all its files have been given."""
        return self._db.get("labelled", {})

    def set_labelled(self, folders: dict[str, str]) -> None:
        if folders != self.labelled():
            self._db.set("labelled", folders)

    def is_being_indexed(self) -> bool:
        return is_locked(self._db.folder / INDEXER_LOCK)

    def alerter_lock(self) -> "BaseFileLock":
        """The lock that says, for as long as it is held, that new sightings are compared with the alerts."""
        from filelock import FileLock

        return FileLock(self._db.folder / ALERTER_LOCK, thread_local=False)

    def is_alerting(self) -> bool:
        return is_locked(self._db.folder / ALERTER_LOCK)

    def _awaited_clips(self) -> dict[str, float]:
        """By id, when each sighting that is to have a clip was stored."""
        since = time.time() - CLIP_AWAITED_SECONDS
        return {sighting: at for sighting, at in self._db.get("awaited_clips", {}).items() if at > since}

    def expect_clips(self, sightings: Sequence[str]) -> None:
        """Note, in the transaction that stores some sightings, that each is going to get a clip."""
        if sightings:
            self._db.set("awaited_clips", self._awaited_clips() | dict.fromkeys(sightings, time.time()))

    def give_up_clip(self, sighting: str) -> None:
        with self._db.transaction():
            self._db.set("awaited_clips", {key: at for key, at in self._awaited_clips().items() if key != sighting})

    def expects_clip(self, sighting: str) -> bool:
        """Whether a running `watch` means to store its clip, once the person has left and it has been encoded."""
        return sighting in self._awaited_clips() and self.is_alerting()

    def open_streams(self) -> list[str]:
        """The cameras of the streams and feeds that have not ended."""
        cameras = self._db.column("SELECT DISTINCT camera FROM sources WHERE kind = 'stream' AND NOT complete")
        return list(filter(self._limit.allows, cameras))

    def set_partly_read(self, files: float) -> None:
        """Say how much of the files in hand has been read, such as 0.5 for half of one.

        It changes many times between commits, so it is kept in the indexer's lock file and not in the database.
        """
        with suppress(OSError), (self._db.folder / INDEXER_LOCK).open("r+b", buffering=0) as file:
            file.write(f"{files:12.4f}".encode())

    def partly_read(self) -> float:
        with suppress(OSError, ValueError):  # Nothing has been written yet.
            return float((self._db.folder / INDEXER_LOCK).read_bytes()) if self.is_being_indexed() else 0.0
        return 0.0

    def _done_in(self, run: dict[str, Any]) -> int:
        """Sources are numbered in turn, so a run of months is counted without reading its rows."""
        db, last = self._db, run["last_source"]
        statement = f"SELECT count(*) FROM sources WHERE id IN {LISTED} AND complete AND kind != 'stream'"
        finished = db.value(statement, as_list(run["unfinished"]))
        begun = self._last_source() - last
        unfinished = db.value("SELECT count(*) FROM sources WHERE NOT complete AND kind != 'stream' AND +id > ?", last)
        streams = db.value("SELECT count(*) FROM sources WHERE kind = 'stream' AND +id > ?", last)
        return finished + begun - unfinished - streams

    def file_counts(self) -> FileCounts:
        """A file that waits has no camera yet, so under a camera limit none is counted."""
        db = self._db
        if self._limit.cameras_at() is not None:
            return FileCounts(0, 0, 0, [])
        with db.transaction(write=False):
            run = db.get("run", {"last_source": 0, "unfinished": []})
            state = db.epoch, self.revision, run
            if self._counted is None or self._counted[0] != state:
                files = int(db.value("SELECT total(sources - streams) FROM stretches"))
                done = files - db.value("SELECT count(*) FROM sources WHERE NOT complete AND kind != 'stream'")
                in_run = self._done_in(run)
                unopened = db.value("SELECT count(*) FROM files WHERE problem = ?", WAITING)
                ends = db.column("SELECT recorded + seconds FROM sources WHERE kind = 'stream' AND NOT complete")
                self._counted = (
                    state,
                    FileCounts(done, min(done, in_run), files - done + unopened, list(filter(None, ends))),
                )
            return self._counted[1]
