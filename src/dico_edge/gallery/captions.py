"""Operators' descriptions of sightings, and the data set that they add up to."""

import json
import time
from pathlib import Path

from dico_edge.base.errors import DicoError
from dico_edge.base.files import new_folder
from dico_edge.base.text import printable
from dico_edge.gallery.store import Gallery
from dico_edge.scoring.reading import check_query


def add_caption(gallery: Gallery, sighting: str, text: str, user: str | None = None) -> None:
    check_query(text)
    with gallery.db.transaction():
        if not (row := gallery.find(sighting)):
            raise gallery.missing(sighting)
        values = (sighting, row["source"], row["start"], row["path"], _tidy(text), time.time())
        gallery.db.run("INSERT OR IGNORE INTO captions VALUES (?, ?, ?, ?, ?, ?)", *values)
        gallery.audit("caption", user, sighting=sighting)  # Not the text, which must go when the sighting does.


def remove_caption(gallery: Gallery, sighting: str, text: str, user: str | None = None) -> None:
    with gallery.db.transaction():
        gallery.db.run("DELETE FROM captions WHERE sighting = ? AND text = ?", sighting, _tidy(text))
        gallery.audit("uncaption", user, sighting=sighting)


def _tidy(text: str) -> str:
    return printable(" ".join(text.split()))


def captions_of(gallery: Gallery, sighting: str) -> list[str]:
    return [row[0] for row in gallery.db.rows("SELECT text FROM captions WHERE sighting = ? ORDER BY rowid", sighting)]


def write_dataset(gallery: Gallery, out: Path) -> dict[str, int]:
    """Each captioned sighting is one identity, with its crops as the images."""
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise DicoError(f"{out} exists and is not empty. Choose another --out.")
    sightings = [row[0] for row in gallery.db.rows("SELECT DISTINCT sighting FROM captions WHERE sighting IS NOT NULL")]
    if not sightings:
        raise DicoError("The gallery has no captions. Confirm hits in `dico-edge serve`, or use `dico-edge caption`.")
    counts = {"identities": len(sightings), "images": 0, "captions": 0}
    with new_folder(out) as folder, (folder / "captions.jsonl").open("w", encoding="utf-8") as lines:
        (folder / "imgs").mkdir()
        for sighting in sightings:
            captions = captions_of(gallery, sighting)
            counts["captions"] += len(captions)
            for place, jpeg in enumerate(gallery.pictures(sighting)[1:]):
                (folder / (name := f"imgs/{sighting}-{place}.jpg")).write_bytes(jpeg)
                print(json.dumps({"image": name, "captions": captions, "identity": sighting}), file=lines)
                counts["images"] += 1
    gallery.audit_reading("export", kind="dataset", to=str(out.resolve()), sightings=sightings)
    return counts
