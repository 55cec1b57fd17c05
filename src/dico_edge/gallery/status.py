"""A gallery's status: its cameras, its indexer's progress, and a pending change of model."""

import time
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from typing_extensions import TypedDict

from dico_edge.gallery.db.database import LISTED, Database, as_list
from dico_edge.gallery.db.sqlite_file import INDEXER_LOCK, is_locked
from dico_edge.gallery.errors import NotWritable
from dico_edge.gallery.operator.audit import PATIENCE_SECONDS
from dico_edge.gallery.records import WAITING, ModelFacts

LIVE_SECONDS = 60  # A stream that has committed this lately counts as being watched. Less shows a slow one as dead.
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
    def __init__(self, db: Database) -> None:
        self._db = db
        self._counted: tuple[object, FileCounts] | None = None

    @property
    def revision(self) -> int:
        """It changes whenever what searches see does."""
        return self._db.get("revision")

    def cameras(self) -> list[CameraSpan]:
        statement = """SELECT camera, min(begins), max(ends),
                              coalesce(max(zone) FILTER (WHERE day IS NOT NULL), max(zone))
                       FROM stretches GROUP BY camera"""
        return [CameraSpan(*row) for row in self._db.rows(statement)]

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
        db = self._db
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
