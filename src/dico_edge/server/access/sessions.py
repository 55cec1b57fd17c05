"""Sessions, which the server keeps so that it can end them. A cookie is only a random name for one."""

import secrets
import time
from contextlib import suppress

from dico_edge.gallery.errors import NotWritable
from dico_edge.gallery.operator.accounts import StoredSession
from dico_edge.gallery.operator.audit import PATIENCE_SECONDS
from dico_edge.gallery.store import Gallery
from dico_edge.team.users import secret_hash


class SessionStore:
    """They are in the gallery, and so outlive a restart. While that cannot be written, memory stands in for it."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._unstored: dict[str, StoredSession | None] = {}  # None for one that has ended.

    def begin(self, gallery: Gallery, user: str, credential: str) -> str:
        """Returns its cookie. It lasts only while `credential`, a password's hash or the token, is the same."""
        cookie = secrets.token_urlsafe(32)
        session = StoredSession(secret_hash(cookie), user, secret_hash(cookie, credential), time.time() + self._seconds)
        self._unstored[session.cookie] = session
        with suppress(NotWritable), gallery.waiting_at_most(PATIENCE_SECONDS):
            gallery.accounts.begin_session(session)
            del self._unstored[session.cookie]
        return cookie

    def find(self, gallery: Gallery, cookie: str) -> StoredSession | None:
        key = secret_hash(cookie)
        session = self._unstored[key] if key in self._unstored else gallery.accounts.session(key)
        return session if session and time.time() < session.expires else None

    def end(self, gallery: Gallery, cookie: str) -> None:
        if session := self.find(gallery, cookie):
            self._unstored[session.cookie] = None
            with suppress(NotWritable), gallery.waiting_at_most(PATIENCE_SECONDS):
                gallery.accounts.end_session(session.cookie)
                self._unstored.pop(session.cookie, None)
