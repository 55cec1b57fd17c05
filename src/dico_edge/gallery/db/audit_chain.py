"""The hash chain of the audit log. Each entry's hash covers the one before, so a change or a removal breaks it."""

import hashlib
import json
import sqlite3

FIRST_HASH = "0" * 64  # What the first entry ever follows.


def entry_hash(previous: str, time: float, user: str, action: str, detail: str, trimmed_to: str | None = None) -> str:
    fields = [previous, time, user, action, detail, trimmed_to]
    return hashlib.sha256(json.dumps(fields, default=repr).encode()).hexdigest()


def chain_all(connection: sqlite3.Connection) -> None:
    """For the migration: take the entries of an older gallery as they are."""
    head = FIRST_HASH
    for rowid, *entry in connection.execute("SELECT rowid, * FROM audit ORDER BY rowid").fetchall():
        head = entry_hash(head, *entry)
        connection.execute("INSERT INTO audit_hashes (entry, hash) VALUES (?, ?)", (rowid, head))
