"""Adding, changing and removing a gallery's users. The command line and the page both do it through `UserBook`."""

import hashlib
import logging
import secrets
import time
import unicodedata
from collections.abc import Sequence
from dataclasses import replace
from typing import cast, get_args

from typing_extensions import TypedDict

from dico_edge.base.errors import DicoError, UsageError
from dico_edge.base.text import folded, tidied
from dico_edge.base.times import iso
from dico_edge.gallery.camera_limit import NO_LIMIT, CameraLimit
from dico_edge.gallery.operator.accounts import Account, Role
from dico_edge.gallery.store import Gallery

log = logging.getLogger(__name__)
ROLES: tuple[Role, ...] = get_args(Role)  # Each may do all that those before it may.
TOKEN_USER = "token"  # The admin that the server's own token stands for.
SHORTEST_PASSWORD, LONGEST_PASSWORD = 8, 1024
LONGEST_NAME, MOST_CAMERAS = 100, 500


class NoSuchUser(DicoError):
    """The name is wrong, or the user has been removed."""


class UserFacts(TypedDict):
    name: str
    role: Role
    cameras: list[str] | None  # None is every camera.
    has_password: bool
    has_token: bool
    created: str


def user_facts(account: Account) -> UserFacts:
    return UserFacts(
        name=account.name,
        role=account.role,
        cameras=None if account.limit.names is None else sorted(account.limit.names),
        has_password=account.password is not None,
        has_token=account.token is not None,
        created=str(iso(account.created, None)),
    )


def secret_hash(*secrets_: str) -> str:
    """For secrets that are long and random, such as tokens and cookies, which need no slow hash."""
    return hashlib.sha256("\0".join(secrets_).encode("utf-8", "replace")).hexdigest()


def _as_typed_anywhere(password: str) -> bytes:
    """Keyboards differ in whether an accent is a character of its own."""
    return unicodedata.normalize("NFKC", password).encode("utf-8", "surrogatepass")


def hash_password(password: str) -> str:
    from argon2 import PasswordHasher

    if not SHORTEST_PASSWORD <= len(password) <= LONGEST_PASSWORD or not password.strip():
        raise UsageError(f"A password has from {SHORTEST_PASSWORD} to {LONGEST_PASSWORD:,} characters.")
    if any(unicodedata.category(each) == "Cc" for each in password):
        raise UsageError("A password is one line, with no tab or other control character.")
    return PasswordHasher().hash(_as_typed_anywhere(password))


def is_password(password: str, stored_hash: str) -> bool:
    from argon2 import PasswordHasher
    from argon2.exceptions import InvalidHashError, VerificationError

    try:
        return PasswordHasher().verify(stored_hash, _as_typed_anywhere(password))
    except (VerificationError, InvalidHashError):
        return False


def _checked_name(name: str) -> str:
    shown, key = tidied(name), folded(name)
    # The backslash of DOMAIN\name is fine, but `tidied` spells a control character with one.
    if not 0 < len(shown) <= LONGEST_NAME or shown.count("\\") != name.count("\\") or "/" in shown:
        raise UsageError(f"A user's name is from 1 to {LONGEST_NAME} printable characters, with no slash.")
    if key == TOKEN_USER or key.startswith("web ") or not key.strip("."):
        raise UsageError(f"The name {shown!r} is reserved. Choose another.")
    return shown


def _checked_role(role: str) -> Role:
    if folded(role) not in ROLES:
        raise UsageError(f"There is no role {role[:100]!r}. The roles are: {', '.join(ROLES)}.")
    return cast(Role, folded(role))


class UserBook:
    """`user` is who makes the changes, for the audit log. `cameras` are those that a limit may name."""

    def __init__(self, gallery: Gallery, user: str | None = None, cameras: Sequence[str] = ()) -> None:
        self._gallery, self._accounts, self._user = gallery, gallery.accounts, user
        self._cameras = {*cameras, *(span.camera for span in gallery.overview.cameras())}

    def all(self) -> list[UserFacts]:
        return list(map(user_facts, self._accounts.all()))

    def get(self, name: str) -> Account:
        if (found := self._accounts.with_key(folded(name))) is None:
            raise NoSuchUser(f"There is no user {tidied(name)[:LONGEST_NAME]!r}", "`dico-edge user list` lists them.")
        return found

    def _camera_named(self, typed: str) -> str:
        """A limit holds each camera's exact name, since two may differ only in case."""
        alike = sorted(camera for camera in self._cameras if folded(camera) == folded(typed))
        if exact := [name for name in (typed, typed.strip(), tidied(typed)) if name in alike]:
            return exact[0]
        if len(alike) > 1:
            raise UsageError(f"The camera {typed!r} could be any of {', '.join(map(repr, alike))}.")
        if not (name := "/".join(map(str.strip, tidied(typed).split("/", 1)))):
            raise UsageError("One of the user's cameras has an empty name.")
        if not alike and "/" not in name:
            log.warning("The gallery has no camera %r yet. Another site's is written SITE/CAMERA.", name)
        return alike[0] if alike else name

    def _limit(self, cameras: Sequence[str] | None) -> CameraLimit:
        if cameras is not None and not 0 < len(cameras) <= MOST_CAMERAS:
            raise UsageError(f"Limit a user to from 1 to {MOST_CAMERAS} cameras, or to none at all.")
        return NO_LIMIT if cameras is None else CameraLimit(frozenset(map(self._camera_named, cameras)))

    def check_new(self, name: str, role: str) -> None:
        _checked_role(role)
        if existing := self._accounts.with_key(folded(_checked_name(name))):
            raise UsageError(f"There is already a user named {existing.name!r}.")

    def add(self, name: str, role: str, cameras: Sequence[str] | None, password: str | None) -> UserFacts:
        limit, stored = self._limit(cameras), None if password is None else hash_password(password)
        account = Account(folded(name), _checked_name(name), _checked_role(role), limit, stored, None, time.time())
        with self._gallery.changing():
            self.check_new(name, role)
            self._accounts.put(account, "add user", self._user)
        return user_facts(account)

    def _replace(self, name: str, action: str, **changes: object) -> UserFacts:
        with self._gallery.changing():
            account = replace(self.get(name), **changes)  # type: ignore[arg-type]
            self._accounts.put(account, action, self._user)
        return user_facts(account)

    def change(self, name: str, role: str, cameras: Sequence[str] | None) -> UserFacts:
        return self._replace(name, "change user", role=_checked_role(role), limit=self._limit(cameras))

    def set_password(self, name: str, password: str) -> UserFacts:
        """It ends the user's sessions."""
        return self._replace(name, "password", password=hash_password(password))

    def new_token(self, name: str) -> str:
        """It takes the place of the user's last. Only its hash is kept."""
        token = secrets.token_hex(32)
        self._replace(name, "token", token=secret_hash(token))
        return token

    def remove(self, name: str) -> None:
        with self._gallery.changing():
            self._accounts.remove(self.get(name), self._user)


def home_of_accounts(galleries: Sequence[Gallery]) -> Gallery:
    """Of several galleries that are served together, the first that has users decides who may sign in."""
    return next((gallery for gallery in galleries if gallery.accounts.any()), galleries[0])
