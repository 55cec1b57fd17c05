"""Who is calling: by a token, a trusted proxy's word, or a session's cookie."""

import hmac
import ipaddress
import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from urllib.parse import unquote

from fastapi import HTTPException, Request

from dico_edge.base.errors import DicoError
from dico_edge.base.files import key_of
from dico_edge.base.text import folded, tidied
from dico_edge.config.server import ServerOptions
from dico_edge.federation import protocol
from dico_edge.gallery.camera_limit import NO_LIMIT, CameraLimit
from dico_edge.gallery.operator.accounts import Account, Role
from dico_edge.gallery.store import Gallery
from dico_edge.server.access.sessions import SessionStore
from dico_edge.team.users import LONGEST_NAME, TOKEN_USER, home_of_accounts, secret_hash


@dataclass(frozen=True)
class Caller:
    name: str | None  # None on a server that asks nobody to sign in.
    role: Role = "admin"
    limit: CameraLimit = NO_LIMIT
    has_session: bool = False
    on_behalf_of: str | None = None  # The user for whom another site's server is asking.

    @staticmethod
    def of(account: Account) -> "Caller":
        return Caller(account.name, account.role, account.limit)


def same_secret(given: str, secret: str) -> bool:
    return hmac.compare_digest(given.encode("utf-8", "replace"), secret.encode("utf-8", "replace"))


def cookie_name(request: Request) -> str:
    """Browsers share a host's cookies between its ports, so each server names its own."""
    return f"dico_edge_{key_of(request.headers.get('host'))[:8]}"


def _as_relayed(caller: Caller, request: Request) -> Caller:
    """What another site's server says of its user can only take away from what its token may see."""
    if (asker := request.headers.get(protocol.ON_BEHALF_OF)) is not None:
        caller = replace(caller, on_behalf_of=tidied(unquote(asker))[:LONGEST_NAME] or "nobody")
    if (written := request.headers.get(protocol.CAMERAS)) is None:
        return caller
    try:
        cameras = json.loads(unquote(written))
    except (ValueError, RecursionError):
        cameras = None
    if not (isinstance(cameras, list) and all(isinstance(each, str) for each in cameras)):
        raise HTTPException(400, f"{protocol.CAMERAS} must be a JSON list of names.")
    return replace(caller, limit=caller.limit.narrowed_to(cameras))


class Authenticator:
    """It reads the accounts for every request, so a change to one holds at once, whichever program made it."""

    def __init__(self, galleries: Sequence[Gallery], options: ServerOptions) -> None:
        self._galleries, self._options = galleries, options
        self.sessions = SessionStore(options.session_seconds)
        self._is_open = options.token is None and not options.proxies
        self.is_open()

    @property
    def home(self) -> Gallery:
        return home_of_accounts(self._galleries)

    def is_open(self) -> bool:
        """Whether it asks nobody to sign in. Removing the last user does not make it so again."""
        with suppress(DicoError):  # Each route will say why the gallery cannot be read.
            self._is_open = self._is_open and not self.home.accounts.any()
        return self._is_open

    def identify(self, request: Request, peer: str | None) -> Caller | None:
        """`peer` is the address at the other end of the connection, whatever any header says."""
        if self.is_open():
            return _as_relayed(Caller(None), request)
        caller = self._by_token(request) or self._by_proxy(request, peer) or self._by_cookie(request)
        return caller and _as_relayed(caller, request)

    def _by_token(self, request: Request) -> Caller | None:
        header, token = request.headers.get("authorization", ""), self._options.token
        scheme, _, secret = header.partition(" ")
        bearer = secret.lstrip(" ") if scheme.lower() == "bearer" else header
        if token is not None and same_secret(bearer, token):
            return Caller(TOKEN_USER)
        account = self.home.accounts.with_token(secret_hash(bearer)) if bearer else None
        return Caller.of(account) if account else None

    def _is_proxy(self, peer: str | None) -> bool:
        try:
            address = ipaddress.ip_address(peer or "")
        except ValueError:
            return False
        address = getattr(address, "ipv4_mapped", None) or address
        return any(address in network for network in self._options.proxies)

    def _by_proxy(self, request: Request, peer: str | None) -> Caller | None:
        if not (self._is_proxy(peer) and (names := request.headers.getlist(str(self._options.user_header)))):
            return None
        if len(names) > 1:  # The proxy has added its own to one that the client sent.
            raise HTTPException(400, "The proxy named more than one user.")
        name = names[0].encode("latin-1").decode("utf-8", "replace")
        if name and (account := self.home.accounts.with_key(folded(name))) is None:
            raise HTTPException(403, f"{tidied(name)[:LONGEST_NAME]} has no account here. Ask an admin to add one.")
        return Caller.of(account) if name and account else None

    def _by_cookie(self, request: Request) -> Caller | None:
        cookie, home = request.cookies.get(cookie_name(request), ""), self.home
        if not cookie or (session := self.sessions.find(home, cookie)) is None:
            return None
        if session.user == TOKEN_USER:
            caller, credential = Caller(TOKEN_USER), self._options.token
        elif account := home.accounts.with_key(session.user):
            caller, credential = Caller.of(account), account.password
        else:
            return None
        is_current = credential is not None and same_secret(session.proof, secret_hash(cookie, credential))
        return replace(caller, has_session=True) if is_current else None
