"""Checking a gallery's database for damage, and saying what is affected."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from dico_edge.base.errors import DicoError
from dico_edge.gallery.db import checksums
from dico_edge.gallery.db.database import DROP_DAMAGED, REBUILD, RESTORE, Database
from dico_edge.gallery.db.sqlite_file import NAME
from dico_edge.gallery.db.vectors import current_vector_set

FIRST_FORMAT_WITH_ROW_CHECKSUMS = 3
MOST_NAMED = 20  # In one message.
_BLOB_COLUMNS = {"vectors": "data", "pictures": "jpeg", "clips": "mp4"}
_BLOBS_AT_ONCE = 256  # More keeps an erasure waiting for longer to empty the journal.
_DERIVED_TABLES = ("stretches", "path_extents", "appearances", "view_descriptors", "site_metric", "learned_from")
_KEYED_BY_SIGHTING = ("sightings", "clips", "path_extents", "appearances")


@dataclass(frozen=True)
class Damage:
    """A row that no longer holds what was written to it."""

    table: str
    rowid: int | None  # None for a vector that is missing.
    key: int | None = None  # This and the id are of the sighting that it belongs to, if any.
    sighting: str | None = None
    is_derived: bool = False  # It can be computed again, so nothing is lost.

    def __str__(self) -> str:
        if self.sighting is None:
            return f"row {self.rowid} of the table {self.table} does not match its checksum"
        if self.rowid is None:
            return f"sighting {self.sighting} has no vector"
        return f"one of the {self.table.replace('_', ' ')} does not match its checksum (sighting {self.sighting})"


def _check_structure(db: Database) -> None:
    if (verdict := db.value("PRAGMA main.integrity_check(1)")) != "ok":
        raise db.damaged(f"{NAME}: {' '.join(verdict.split())}")


def _damage(db: Database, table: str, rowid: int | None, key: int | None, is_derived: bool = False) -> Damage:
    sighting = db.value("SELECT CAST(id AS BLOB) FROM sightings WHERE key = ?", key)
    return Damage(table, rowid, key, sighting and sighting.decode(errors="replace"), is_derived)


def _in_rows(db: Database) -> Iterator[Damage]:
    with db.raw_connection() as connection:
        if not checksums.schema_is_intact(connection):
            raise db.damaged(f"the definition of a table in {NAME} does not match its checksum")
        queries = checksums.mismatch_queries(connection)
    for table, query in queries.items():
        for rowid in db.column(query):
            yield _damage(db, table, rowid, rowid if table in _KEYED_BY_SIGHTING else None, table in _DERIVED_TABLES)


def _in_blobs(db: Database) -> Iterator[Damage]:
    for table, blob in _BLOB_COLUMNS.items():
        # Vectors that a rebuild has staged or replaced are not in use, and the next rebuild makes them again.
        in_use = "fingerprint = ?3" if table == "vectors" else "?3 IS NOT NULL"
        statement = f"""SELECT rowid, key, {in_use}, CASE typeof({blob}) WHEN 'blob' THEN crc32({blob}) IS checksum END
                        FROM {table} WHERE rowid > ?1 ORDER BY rowid LIMIT ?2"""
        last, label = 0, current_vector_set(db).label
        while rows := db.tuples(statement, last, _BLOBS_AT_ONCE, label):
            last = rows[-1][0]
            yield from (_damage(db, table, rowid, key, not used) for rowid, key, used, matches in rows if not matches)


def _in_sightings(db: Database) -> list[Damage]:
    """What can be seen without a checksum, and so also when it dates from before the gallery had any."""
    with db.transaction(write=False):
        unreadable = db.column("SELECT key FROM sightings WHERE NOT (json_valid(path) AND json_valid(view))")
        statement = """SELECT key FROM sightings
                       WHERE NOT EXISTS (SELECT 1 FROM vectors WHERE key = sightings.key AND fingerprint = ?)"""
        bare = db.column(statement, current_vector_set(db).label)
        return [
            *(_damage(db, "sightings", key, key) for key in unreadable),
            *(_damage(db, "vectors", None, key) for key in bare),
        ]


def find_damage(db: Database) -> list[Damage]:
    """Read the whole database and list its damaged rows. Damage that no dropping of rows can mend is raised."""
    _check_structure(db)
    found = list(_in_rows(db)) if db.format >= FIRST_FORMAT_WITH_ROW_CHECKSUMS else []
    if any(each.table == "meta" for each in found):
        raise db.damaged(f"one of the settings in {NAME} does not match its checksum")
    return list(dict.fromkeys([*found, *_in_blobs(db), *_in_sightings(db)]))


def in_words(found: Sequence[Damage]) -> str:
    more = [f"and {len(found) - MOST_NAMED:,} more"] if len(found) > MOST_NAMED else []
    return "; ".join([*map(str, found[:MOST_NAMED]), *more])


def as_error(db: Database, found: Sequence[Damage]) -> DicoError:
    """With the mildest remedy that mends it all."""
    tables = {each.table for each in found if not each.is_derived}
    if not tables:
        return db.damaged(in_words(found), "`dico-edge repair` mends that, and loses nothing.")
    return db.damaged(in_words(found), f"{REBUILD if tables == {'vectors'} else RESTORE} {DROP_DAMAGED}")
