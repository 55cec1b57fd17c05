"""Reading rows of the `sources` table as `Source` records."""

import json
import os

from dico_edge.gallery.db.database import Database
from dico_edge.gallery.records import Source

_SOURCE_COLUMNS = """id, digest, path, kind, size, settings, metadata, camera, camera_from, recorded, time_from, zone,
                     indexed, seconds, seekable, complete, warnings"""


def sources_where(db: Database, condition: str, *values: object) -> list[Source]:
    return [
        Source(
            id=row["id"],
            digest=row["digest"],
            path=os.fsdecode(row["path"]),
            kind=row["kind"],
            size=row["size"],
            settings=json.loads(row["settings"]),
            metadata=row["metadata"],
            camera=row["camera"],
            camera_from=row["camera_from"],
            recorded=row["recorded"],
            time_from=row["time_from"],
            zone=row["zone"],
            indexed=row["indexed"],
            seconds=row["seconds"],
            seekable=bool(row["seekable"]),
            complete=bool(row["complete"]),
            warnings=json.loads(row["warnings"]),
        )
        for row in db.rows(f"SELECT {_SOURCE_COLUMNS} FROM sources WHERE {condition} ORDER BY id", *values)
    ]


def source_numbered(db: Database, number: int) -> Source:
    (source,) = sources_where(db, "id = ?", number)
    return source
