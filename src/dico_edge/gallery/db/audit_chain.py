"""The hash chain of the audit log. Each entry's hash covers the one before, so a change or a removal breaks it."""

import hashlib
import json
import sqlite3

FIRST_HASH = "0" * 64  # What the first entry ever follows.
HEAD = "audit_head"  # The setting that holds the last hash. Without it, removing the last entries would not show.


def entry_hash(previous: str, time: float, user: str, action: str, detail: str, trimmed_to: str | None = None) -> str:
    fields = [previous, time, user, action, detail, trimmed_to]
    return hashlib.sha256(json.dumps(fields, default=repr).encode()).hexdigest()


def chain_all(connection: sqlite3.Connection) -> None:
    """For the migration: take the entries of an older gallery as they are."""
    head = FIRST_HASH
    for rowid, *entry in connection.execute("SELECT rowid, time, user, action, detail FROM audit").fetchall():
        head = entry_hash(head, *entry)
        connection.execute("UPDATE audit SET hash = ? WHERE rowid = ?", (head, rowid))
    connection.execute("INSERT INTO meta (name, value) VALUES (?, ?)", (HEAD, json.dumps(head)))
