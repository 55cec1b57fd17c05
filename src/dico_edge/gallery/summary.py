"""What `info` and `audit` report about a gallery."""

import json
import time
from collections.abc import Sequence
from typing import Any

from dico_edge.base.times import iso
from dico_edge.gallery.coverage import coverage
from dico_edge.gallery.database import FORMAT, NAME
from dico_edge.gallery.filters import WAITING, Catalogue, Filter
from dico_edge.gallery.store import Gallery

ALWAYS_VERIFIED_BYTES = 1 << 30  # Reading a larger gallery right through takes too long to do unasked.


def summarise(gallery: Gallery, verify: bool = False) -> dict[str, Any]:
    verify = verify or (gallery.path / NAME).stat().st_size < ALWAYS_VERIFIED_BYTES
    if verify:
        gallery.verify()
    catalogue = Catalogue(gallery)
    return {
        "kind": "gallery",
        "path": str(gallery.path),
        "format": FORMAT,
        "sightings": gallery.count(),
        "sources": len(catalogue.sources),
        "undated_sources": sum(source.recorded is None for source in catalogue.sources.values()),
        "captions": gallery.db.value("SELECT count(*) FROM captions"),
        "bytes": sum(
            path.stat().st_size for path in gallery.path.glob("*") if path.suffix in (".sqlite", ".i8", ".bin")
        ),
        "model": gallery.model,
        "retention_seconds": catalogue.retention,
        "verified": verify,
        "coverage": coverage([catalogue], Filter()),
    }


def indexing_progress(catalogues: Sequence[Catalogue]) -> dict[str, int]:
    """Files done and waiting, and streams that have committed within the last minute."""
    sources = [source for catalogue in catalogues for source in catalogue.sources.values()]
    files = [source for source in sources if source.kind != "stream"]
    streams = [source for source in sources if source.kind == "stream" and not source.complete]
    done = sum(source.complete for source in files)
    unopened = sum(problem == WAITING for catalogue in catalogues for _, problem in catalogue.unread)
    live = sum((source.recorded or 0) + source.seconds > time.time() - 60 for source in streams)
    return {"done": done, "waiting": len(files) - done + unopened, "live": live}


def audit_log(gallery: Gallery, last: int | None = None) -> list[dict[str, Any]]:
    rows = gallery.db.rows("SELECT * FROM audit ORDER BY rowid DESC LIMIT ?", -1 if last is None else last)
    return [
        {
            "time": iso(row["time"], None),
            "user": row["user"],
            "action": row["action"],
            "detail": json.loads(row["detail"]),
        }
        for row in reversed(rows)
    ]
