"""What `info` and `audit` report about a gallery."""

import json
from typing import Any

from dico_edge.base.times import iso
from dico_edge.gallery.coverage import coverage
from dico_edge.gallery.database import FORMAT, NAME
from dico_edge.gallery.filters import Catalogue, Filter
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
        "bytes": sum(path.stat().st_size for path in gallery.path.glob("*") if path.suffix in (".sqlite", ".i8", ".bin")),
        "model": gallery.model,
        "retention_seconds": catalogue.retention,
        "verified": verify,
        "coverage": coverage([catalogue], Filter()),
    }


def audit_log(gallery: Gallery, last: int | None = None) -> list[dict[str, Any]]:
    rows = gallery.db.rows("SELECT * FROM audit ORDER BY rowid DESC LIMIT ?", -1 if last is None else last)
    return [
        {"time": iso(row["time"], None), "user": row["user"], "action": row["action"], "detail": json.loads(row["detail"])}
        for row in reversed(rows)
    ]
