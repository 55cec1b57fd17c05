"""Bringing an older gallery to today's format. schema.sql is format 1, and a new gallery takes every step too."""

import sqlite3
from dataclasses import dataclass


@dataclass(frozen=True)
class Migration:
    """One step, from the format before to the next."""

    changes: tuple[str, ...]
    # Temporary views and tables that give the old file the new shape, for when it cannot be written.
    stand_ins: tuple[str, ...] = ()


_MODEL_2 = "json_set(value, '$.part_shape', NULL, '$.scan_width', json_extract(value, '$.width'))"
MIGRATIONS = [
    # Format 2: a model may have part slots, which follow the other vectors, and scan rows of its own.
    Migration(
        changes=(f"UPDATE meta SET value = {_MODEL_2} WHERE name = 'model'",),
        stand_ins=(
            f"""CREATE TEMP VIEW meta AS
                SELECT name, CASE name WHEN 'model' THEN {_MODEL_2} ELSE value END AS value FROM main.meta""",
        ),
    ),
]


def current_format() -> int:
    return 1 + len(MIGRATIONS)


def stored_format(connection: sqlite3.Connection) -> int:
    return connection.execute("PRAGMA user_version").fetchone()[0]


def migrate(connection: sqlite3.Connection) -> None:
    """Take all the steps that are due in one transaction, so that a crash leaves the old format whole."""
    connection.execute("BEGIN IMMEDIATE")
    with connection:
        # Read under the lock, since another process may have got here first.
        for migration in MIGRATIONS[stored_format(connection) - 1 :]:
            for statement in migration.changes:
                connection.execute(statement)
        connection.execute(f"PRAGMA user_version = {current_format()}")


def stand_in(connection: sqlite3.Connection) -> None:
    """Let this connection read an old gallery as if it had been migrated."""
    for migration in MIGRATIONS[stored_format(connection) - 1 :]:
        for statement in migration.stand_ins:
            connection.execute(statement)
