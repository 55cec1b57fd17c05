"""How a sighting's frame and crops are stored."""

import zlib

from dico_edge.gallery.db.database import DROP_DAMAGED, RESTORE, Database
from dico_edge.gallery.records import Pictures


def put_pictures(db: Database, key: int, pictures: Pictures) -> None:
    for place, jpeg in enumerate([pictures.frame, *pictures.crops]):
        db.insert("pictures", key=key, place=place, jpeg=jpeg, checksum=zlib.crc32(jpeg))


def read_pictures(db: Database, key: int) -> Pictures | None:
    rows = db.rows(
        "SELECT id, jpeg, checksum FROM pictures JOIN sightings USING (key) WHERE key = ? ORDER BY place", key
    )
    if not rows:
        return None
    if any(zlib.crc32(row["jpeg"]) != row["checksum"] for row in rows):
        raise db.damaged(
            f"a picture of sighting {rows[0]['id']} does not match its checksum", f"{RESTORE} {DROP_DAMAGED}"
        )
    frame, *crops = (row["jpeg"] for row in rows)
    return Pictures(frame, crops)
