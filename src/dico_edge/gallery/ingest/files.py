"""The `files` table: each path that indexing was given, with the hash of its content or the reason it was not read."""

import os
import time
from collections.abc import Iterable, Iterator

from dico_edge.base.files import PathLike
from dico_edge.base.text import printable
from dico_edge.gallery.db.database import Database
from dico_edge.gallery.records import WAITING, OfferedFile
from dico_edge.gallery.retention import FOREVER

_PAGE_ROWS = 2000


class Files:
    def __init__(self, db: Database) -> None:
        self._db = db

    def _where(self, condition: str, *values: object) -> list[OfferedFile]:
        rows = self._db.rows(f"SELECT path, stamp, digest, problem FROM files WHERE {condition}", *values)
        return [OfferedFile(os.fsdecode(row["path"]), row["stamp"], row["digest"], row["problem"]) for row in rows]

    def at(self, path: PathLike) -> OfferedFile | None:
        return next(iter(self._where("path = ?", os.fsencode(path))), None)

    def holding(self, digest: str) -> list[OfferedFile]:
        return self._where("digest = ?", digest)

    def unread(self) -> list[OfferedFile]:
        return self._where("problem IS NOT NULL ORDER BY path")

    def under(self, folder: PathLike) -> Iterator[tuple[str, str | None]]:
        """Each path inside a folder, with its stamp if nothing is left to do for it."""
        last = os.fsencode(folder).rstrip(b"/") + b"/"
        end = last[:-1] + b"0"  # The character after the slash.
        statement = """SELECT path, CASE WHEN problem IS NULL AND (
                           EXISTS (SELECT 1 FROM sources WHERE digest = files.digest AND complete AND path = files.path)
                           OR EXISTS (SELECT 1 FROM tombstones WHERE digest = files.digest AND until >= ?)
                       ) THEN stamp END
                       FROM files WHERE path > ? AND path < ? ORDER BY path LIMIT ?"""
        while rows := self._db.rows(statement, FOREVER, last, end, _PAGE_ROWS):
            last = rows[-1][0]
            yield from ((os.fsdecode(path), stamp) for path, stamp in rows)

    def announce(self, paths: Iterable[PathLike]) -> None:
        """Note the paths that are new as waiting."""
        with self._db.changing():
            for path in paths:
                self._db.insert("files", "IGNORE", path=os.fsencode(path), problem=WAITING)

    def record(self, path: PathLike, stamp: str, digest: str) -> None:
        with self._db.changing():
            before = self.at(path)
            self._db.insert("files", "REPLACE", path=os.fsencode(path), stamp=stamp, digest=digest, problem=None)
            self._db.run("DELETE FROM gone WHERE source = (SELECT id FROM sources WHERE digest = ?)", digest)
            self._note_holders(digest, before.digest if before else None)

    def _note_holders(self, *digests: str | None) -> None:
        statement = "UPDATE departed SET held = EXISTS (SELECT 1 FROM files WHERE digest = ?1) WHERE digest = ?1"
        for digest in filter(None, digests):
            self._db.run(statement, digest)

    def record_problem(self, path: PathLike, problem: str) -> None:
        statement = "INSERT INTO files (path, problem) VALUES (?, ?) ON CONFLICT (path) DO UPDATE SET problem = ?"
        with self._db.changing():
            self._db.run(statement, os.fsencode(path), printable(problem), printable(problem))

    def drop(self, paths: Iterable[PathLike]) -> None:
        """Forget paths that hold nothing any more. What was seen in them stays."""
        statement = """INSERT OR IGNORE INTO gone (source, since) SELECT id, ?2 FROM sources
                       WHERE digest = ?1 AND NOT EXISTS (SELECT 1 FROM files WHERE digest = ?1)"""
        with self._db.changing():
            for known in filter(None, map(self.at, paths)):
                self._db.run("DELETE FROM files WHERE path = ?", os.fsencode(known.path))
                self._db.run(statement, known.digest, time.time())
                self._note_holders(known.digest)
