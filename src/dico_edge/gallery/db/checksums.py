"""A checksum for each row of the database, since SQLite's own check does not look at the values in a row.

Temporary triggers keep the checksums up to date, so no code that writes has to think of them, and a table that a later
format adds is covered by itself. A row that some other program changes no longer matches, just like a damaged one.
"""

import sqlite3
import zlib

# Vectors and pictures have a checksum column of their own. Links have no rowid, and no search reads them.
# Neighbours have no rowid either, but their index holds each whole, and SQLite's own check compares the two.
_TABLES_WITHOUT = ("row_checksums", "vectors", "pictures", "links", "neighbours")
_COLUMNS_WITHOUT = ("mp4",)  # A clip's bytes have a checksum column too.
_SCHEMA = "sqlite_master"  # Its rowids can change, so its checksums stand in for them.
_SCHEMA_COLUMNS = ["type", "name", "tbl_name", "sql"]


def add_functions(connection: sqlite3.Connection) -> None:
    connection.create_function("crc32", 1, zlib.crc32)
    connection.create_function("row_checksum", -1, lambda *values: zlib.crc32(repr(values).encode()))


def _checksum_of(row: str, columns: list[str]) -> str:
    """An SQL expression. Text is passed as bytes, since damaged text need not be UTF-8, and bytes as hexadecimal."""
    value = "CASE typeof({0}) WHEN 'text' THEN CAST({0} AS BLOB) WHEN 'blob' THEN hex({0}) ELSE {0} + 0.0 END"
    values = (value.format(f'{row}."{column}"') for column in columns)
    return f"row_checksum({', '.join(values)})"


def _covered(connection: sqlite3.Connection) -> dict[str, list[str]]:
    """The columns that go into the checksum, by table."""
    statement = """SELECT t.name, c.name FROM main.sqlite_master t, pragma_table_info(t.name) c
                   WHERE t.type = 'table' AND t.name NOT LIKE 'sqlite%' ORDER BY t.name, c.cid"""
    found: dict[str, list[str]] = {}
    for table, column in connection.execute(statement):
        if table not in _TABLES_WITHOUT and column not in _COLUMNS_WITHOUT:
            found.setdefault(table, []).append(column)
    return found


def compute_all(connection: sqlite3.Connection) -> None:
    """Take every row as it now is. This ends a migration, which may have changed any table."""
    add_functions(connection)
    connection.execute("DELETE FROM row_checksums")
    for table, columns in _covered(connection).items():
        connection.execute(
            f"INSERT INTO row_checksums SELECT ?, rowid, {_checksum_of('t', columns)} FROM {table} t", [table]
        )
    checksum = _checksum_of("t", _SCHEMA_COLUMNS)
    connection.execute(f"INSERT OR IGNORE INTO row_checksums SELECT ?, {checksum}, 0 FROM {_SCHEMA} t", [_SCHEMA])


def add_triggers(connection: sqlite3.Connection) -> None:
    """Call it once on a connection, before its first write and outside any transaction."""
    add_functions(connection)
    connection.execute("PRAGMA recursive_triggers = ON")  # Without it, a row that REPLACE deletes fires no trigger.
    for table, columns in _covered(connection).items():
        old, new = _checksum_of("old", columns), _checksum_of("new", columns)
        its_entry = f"name = '{table}' AND row = old.rowid"
        actions = {
            "INSERT": f"""INSERT INTO row_checksums VALUES ('{table}', new.rowid, {new})
                          ON CONFLICT (name, row) DO UPDATE SET checksum = excluded.checksum""",
            # Adding the difference, and not storing the new checksum, leaves a damaged row mismatched.
            "UPDATE": f"""UPDATE row_checksums SET row = new.rowid, checksum = checksum - {old} + {new}
                          WHERE {its_entry}""",
            "DELETE": f"DELETE FROM row_checksums WHERE {its_entry}",
        }
        for event, action in actions.items():
            trigger = f"TEMP TRIGGER IF NOT EXISTS checksum_{table}_{event}"
            connection.execute(f"CREATE {trigger} AFTER {event} ON main.{table} BEGIN {action}; END")


def schema_is_intact(connection: sqlite3.Connection) -> bool:
    """Whether every table, index and trigger is still defined as the migration left it."""
    statement = f"""SELECT row FROM row_checksums WHERE name = ?
                    EXCEPT SELECT {_checksum_of("t", _SCHEMA_COLUMNS)} FROM main.{_SCHEMA} t"""
    return not connection.execute(statement, [_SCHEMA]).fetchall()


def mismatch_queries(connection: sqlite3.Connection) -> dict[str, str]:
    """For each table, a query for the rowids of the rows that have changed or vanished."""
    return {
        table: f"""SELECT c.row FROM row_checksums c LEFT JOIN {table} t ON t.rowid = c.row
                   WHERE c.name = '{table}' AND c.checksum IS NOT {_checksum_of("t", columns)}"""
        for table, columns in _covered(connection).items()
    }
