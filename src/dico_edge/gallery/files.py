"""Every path that was offered: what it held, or why it was not read."""

import os
from collections.abc import Iterable

from dico_edge.base.files import PathLike
from dico_edge.base.text import printable
from dico_edge.gallery.database import Database
from dico_edge.gallery.records import WAITING, OfferedFile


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

    def announce(self, paths: Iterable[PathLike]) -> None:
        """Note the paths that are new as waiting."""
        with self._db.changing():
            for path in paths:
                self._db.insert("files", "IGNORE", path=os.fsencode(path), problem=WAITING)

    def record(self, path: PathLike, stamp: str, digest: str) -> None:
        with self._db.changing():
            self._db.insert("files", "REPLACE", path=os.fsencode(path), stamp=stamp, digest=digest, problem=None)

    def record_problem(self, path: PathLike, problem: str) -> None:
        statement = "INSERT INTO files (path, problem) VALUES (?, ?) ON CONFLICT (path) DO UPDATE SET problem = ?"
        with self._db.changing():
            self._db.run(statement, os.fsencode(path), printable(problem), printable(problem))

    def drop(self, path: PathLike) -> None:
        with self._db.changing():
            self._db.run("DELETE FROM files WHERE path = ?", os.fsencode(path))
