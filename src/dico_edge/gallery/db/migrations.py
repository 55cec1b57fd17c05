"""Migrating an older gallery to the current format.

schema.sql is format 1. A new gallery starts from it and takes every migration too, so that both have the same schema.
"""

import re
import sqlite3
from collections.abc import Callable
from dataclasses import dataclass
from importlib import resources

from dico_edge.gallery.db import audit_chain, checksums, path_extents
from dico_edge.gallery.db.coverage_sql import merged_sources
from dico_edge.gallery.db.grey import mark_grey_sightings


@dataclass(frozen=True)
class Migration:
    """One step, from the format before to the next."""

    changes: tuple[str | Callable[[sqlite3.Connection], None], ...]  # Statements, or functions that run some.
    # Temporary views and tables that give the old file the new shape, for when it cannot be written.
    stand_ins: tuple[str, ...] = ()


def _statements(name: str) -> list[str]:
    """One by one, since running a whole script would commit the migration's transaction."""
    script = re.sub("--.*", "", resources.files(__package__).joinpath(name).read_text())
    statements = [""]
    for piece in script.split(";")[:-1]:
        statements[-1] += f"{piece};"
        if sqlite3.complete_statement(statements[-1]):  # A trigger holds statements of its own.
            statements.append("")
    return [statement.strip().removesuffix(";") for statement in statements[:-1]]


_FORMAT_2 = [each for name in ("people", "cases", "months", "live") for each in _statements(f"{name}.sql")]
_MODEL_2 = "json_insert(value, '$.part_shape', NULL, '$.scan_width', json_extract(value, '$.width'))"
MIGRATIONS = [
    # Format 2: a model may have part slots, which follow the other vectors, and scan rows of its own.
    # Sightings belong to people. The next step fills `stretches`, and marks the sightings as waiting to be linked.
    Migration(
        changes=(
            f"UPDATE meta SET value = {_MODEL_2} WHERE name = 'model'",
            *_FORMAT_2,
            *_statements("alerts.sql"),
        ),
        stand_ins=(
            f"""CREATE TEMP VIEW meta AS
                SELECT name, CASE name WHEN 'model' THEN {_MODEL_2} ELSE value END AS value FROM main.meta""",
            *(each.replace("CREATE", "CREATE TEMP", 1) for each in _FORMAT_2 if each.startswith("CREATE TABLE")),
            "CREATE TEMP VIEW alerts AS SELECT *, '' AS name, '{}' AS terms FROM main.alerts",
            "DROP TABLE temp.stretches",
            f"CREATE TEMP VIEW stretches AS {merged_sources()}",
        ),
    ),
    # Format 3: rows have checksums, and paths have summaries.
    Migration(
        changes=(
            *_statements("format3.sql"),
            *_statements("case_edits.sql"),
            *_statements("inbox.sql"),
            path_extents.remake_all,
            *_statements("blur_areas.sql"),
            *_statements("grey.sql"),
            mark_grey_sightings,
            *_statements("learning.sql"),
            *_statements("team.sql"),
            audit_chain.chain_all,
            # A format 2 gallery needs these too, if a format 1 `watch` went on writing to it after its migration.
            # Linking needs the model, so until that is at hand each unlinked sighting is a person by itself.
            "DELETE FROM stretches",
            f"INSERT INTO stretches {merged_sources()}",
            """INSERT OR REPLACE INTO meta (name, value)
               SELECT 'unlinked', 'true' FROM sightings WHERE key NOT IN (SELECT key FROM appearances) LIMIT 1""",
        ),
        stand_ins=(
            "CREATE TEMP TABLE route_marks (case_id, route, sighting, is_them, key, digest, start, path)",
            _statements("blur_areas.sql")[0].replace("CREATE", "CREATE TEMP", 1),
            f"""CREATE TEMP VIEW path_extents AS SELECT key, 0 AS min_x, 0 AS min_y, 1 AS max_x, 1 AS max_y,
                x'{path_extents.UNKNOWN.tobytes().hex()}' AS detail FROM main.sightings""",
            "CREATE TEMP TABLE grey_sightings (key INTEGER PRIMARY KEY)",
            *(each.replace("CREATE", "CREATE TEMP", 1) for each in _statements("inbox.sql") if "CREATE TABLE" in each),
            "CREATE TEMP TABLE site_metric (id, data)",
            *(each.replace("CREATE", "CREATE TEMP", 1) for each in _statements("team.sql") if "CREATE TABLE" in each),
        ),
    ),
]


# Triggers that call this function fail in any connection that lacks it. Older releases take an error that says
# "readonly" for a read-only disk, and stop writing. Each of their changes adds a row to one of these two tables.
_FENCE_FUNCTION, _FENCED_TABLES = "readonly_for_older_releases", ("meta", "audit")


def allow_writing(connection: sqlite3.Connection) -> None:
    """Let a connection past the triggers that `migrate` may have left to shut out older releases."""
    connection.create_function(_FENCE_FUNCTION, 0, lambda: None)


def current_format() -> int:
    return 1 + len(MIGRATIONS)


def stored_format(connection: sqlite3.Connection) -> int:
    return connection.execute("PRAGMA user_version").fetchone()[0]


def migrate(connection: sqlite3.Connection, *, fence: bool = False) -> None:
    """Take all the steps that are due in one transaction, so that a crash leaves the old format whole.

    Give `fence` if another connection is open. It may be an older release's, which must write no more.
    """
    connection.execute("BEGIN IMMEDIATE")
    with connection:
        for migration in MIGRATIONS[stored_format(connection) - 1 :]:
            for change in migration.changes:
                if callable(change):
                    change(connection)
                else:
                    connection.execute(change)
        for table in _FENCED_TABLES if fence else ():
            trigger = f"TRIGGER IF NOT EXISTS fence_{table} BEFORE INSERT ON {table}"
            connection.execute(f"CREATE {trigger} BEGIN SELECT {_FENCE_FUNCTION}(); END")
        checksums.compute_all(connection)
        connection.execute(f"PRAGMA user_version = {current_format()}")


def stand_in(connection: sqlite3.Connection) -> None:
    """Let this connection read an old gallery as if it had been migrated."""
    for migration in MIGRATIONS[stored_format(connection) - 1 :]:
        for statement in migration.stand_ins:
            connection.execute(statement)
