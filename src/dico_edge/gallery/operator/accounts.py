"""Storing users, their sessions, and the site's rules for searches. The `team` package decides what they mean."""

import json
import time
from dataclasses import asdict, dataclass, field
from typing import Literal

from dico_edge.gallery.camera_limit import CameraLimit
from dico_edge.gallery.db.database import Database
from dico_edge.gallery.operator.audit import AuditLog

Role = Literal["viewer", "operator", "admin"]


@dataclass(frozen=True)
class Account:
    """A user. team.sql explains the fields."""

    key: str
    name: str
    role: Role
    limit: CameraLimit
    password: str | None = field(default=None, repr=False)
    token: str | None = field(default=None, repr=False)
    created: float = 0.0


@dataclass(frozen=True)
class StoredSession:
    cookie: str
    user: str
    proof: str
    expires: float


@dataclass(frozen=True)
class SearchPolicy:
    require_reason: bool = False
    refused_words: tuple[str, ...] = ()


class Accounts:
    def __init__(self, db: Database, audit: AuditLog) -> None:
        self._db, self._audit = db, audit

    def _where(self, condition: str, *values: object) -> list[Account]:
        found = []
        for row in map(dict, self._db.rows(f"SELECT * FROM users WHERE {condition} ORDER BY key", *values)):
            cameras = row.pop("cameras")
            found.append(Account(**row, limit=CameraLimit(None if cameras is None else frozenset(json.loads(cameras)))))
        return found

    def any(self) -> bool:
        return bool(self._db.row("SELECT 1 FROM users LIMIT 1"))

    def all(self) -> list[Account]:
        return self._where("1")

    def with_key(self, key: str) -> Account | None:
        return next(iter(self._where("key = ?", key)), None)

    def with_token(self, token_hash: str) -> Account | None:
        return next(iter(self._where("token = ?", token_hash)), None)

    def put(self, account: Account, action: str, user: str | None) -> None:
        """Add or replace a user. `action` is what the audit log calls that."""
        cameras = None if account.limit.names is None else sorted(account.limit.names)
        fields = {name: value for name, value in vars(account).items() if name != "limit"}
        with self._db.transaction():
            self._db.insert("users", "REPLACE", **fields, cameras=None if cameras is None else json.dumps(cameras))
            self._audit.record(action, user, name=account.name, role=account.role, cameras=cameras)

    def remove(self, account: Account, user: str | None) -> None:
        with self._db.transaction():
            self._db.run("DELETE FROM users WHERE key = ?", account.key)
            self._db.run("DELETE FROM sessions WHERE user = ?", account.key)
            self._audit.record("remove user", user, name=account.name)

    def session(self, cookie_hash: str) -> StoredSession | None:
        row = self._db.row("SELECT * FROM sessions WHERE cookie = ?", cookie_hash)
        return None if row is None else StoredSession(**row)

    def begin_session(self, session: StoredSession) -> None:
        with self._db.transaction():
            self._db.run("DELETE FROM sessions WHERE expires <= ?", time.time())
            self._db.insert("sessions", "ABORT", **asdict(session))

    def end_session(self, cookie_hash: str) -> None:
        self._db.run("DELETE FROM sessions WHERE cookie = ?", cookie_hash)

    def end_every_session(self) -> None:
        self._db.run("DELETE FROM sessions")

    @property
    def policy(self) -> SearchPolicy:
        stored = self._db.get("policy", asdict(SearchPolicy()))
        return SearchPolicy(stored["require_reason"], tuple(stored["refused_words"]))

    def set_policy(self, policy: SearchPolicy) -> None:
        if policy != self.policy:
            with self._db.transaction():
                self._db.set("policy", asdict(policy))
                self._audit.record("policy", **asdict(policy))
