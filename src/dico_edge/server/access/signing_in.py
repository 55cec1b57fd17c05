"""Routes for signing in and out. Like those for health, they never wait for a model."""

import threading
from functools import cache

from fastapi import APIRouter, HTTPException, Request, Response
from pydantic import BaseModel, Field
from typing_extensions import TypedDict

from dico_edge.base.text import folded
from dico_edge.gallery.operator.audit import Actor
from dico_edge.server.access.callers import Authenticator, cookie_name, same_secret
from dico_edge.server.access.rules import GuardedRoute
from dico_edge.server.schemas import FAILURES
from dico_edge.server.visits import address_of_client
from dico_edge.team.users import LONGEST_NAME, LONGEST_PASSWORD, TOKEN_USER, hash_password, is_password

_hashing = threading.BoundedSemaphore(1)  # Each takes 64 MB, and is meant to be slow.
router = APIRouter(prefix="/api", responses=FAILURES, route_class=GuardedRoute)


class Session(BaseModel):
    """Either the server's token, or a user and their password."""

    token: str | None = None
    user: str = Field("", max_length=4 * LONGEST_NAME)
    password: str = Field("", max_length=LONGEST_PASSWORD)


class WaysIn(TypedDict):
    token: bool
    password: bool


@cache
def _hash_for_nobody() -> str:
    """Checked in place of an unknown user's, so that the time taken does not tell who has an account."""
    return hash_password("no user has this password")


def _by_password(request: Request, authenticator: Authenticator, given: Session) -> tuple[str, str]:
    home, key, address = authenticator.home, folded(given.user), address_of_client(request)
    request.app.state.throttle.admit(key, address)
    account = home.accounts.with_key(key)
    with _hashing:
        is_right = is_password(given.password, (account and account.password) or _hash_for_nobody())
    if not (is_right and account and account.password):
        # A name that is nobody's may be a password in the wrong field, so it is not logged.
        home.audit.record_reading(
            "wrong password", Actor(account.name if account else f"web {address}", address=address)
        )
        raise HTTPException(401, "That name or password is wrong.")
    request.app.state.throttle.forgive(key, address)
    home.audit.record_reading("sign in", Actor(account.name, address=address))
    return account.key, account.password


@router.get("/session")
def ways_in(request: Request) -> WaysIn:
    """What this server can be signed in to with."""
    state = request.app.state
    return WaysIn(token=state.options.token is not None, password=state.authenticator.home.accounts.any())


@router.post("/session", status_code=204)
def session(request: Request, response: Response, given: Session) -> None:
    """Exchange a user's password, or the server's token, for a cookie, as the page does."""
    authenticator, token = request.app.state.authenticator, request.app.state.options.token
    if authenticator.is_open():
        return
    if given.token is None:
        user, credential = _by_password(request, authenticator, given)
    # A token that is copied from a message or a terminal often brings a space or a line break with it.
    elif token is not None and (same_secret(given.token, token) or same_secret(given.token.strip(), token)):
        user, credential = TOKEN_USER, token
    else:
        raise HTTPException(401, "That is not this server's token.")
    authenticator.sessions.end(authenticator.home, request.cookies.get(cookie_name(request), ""))
    cookie = authenticator.sessions.begin(authenticator.home, user, credential)
    is_https = request.url.scheme == "https"
    response.set_cookie(cookie_name(request), cookie, httponly=True, samesite="strict", secure=is_https)


@router.delete("/session", status_code=204)
def sign_out(request: Request, response: Response) -> None:
    """End the session, so that no copy of its cookie works either."""
    authenticator = request.app.state.authenticator
    if (cookie := request.cookies.get(cookie_name(request))) is not None:
        authenticator.sessions.end(authenticator.home, cookie)
        response.delete_cookie(cookie_name(request), httponly=True, samesite="strict")
