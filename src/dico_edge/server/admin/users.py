"""Routes for managing users."""

from typing import Annotated

from fastapi import Depends, Request
from pydantic import BaseModel, Field
from typing_extensions import TypedDict

from dico_edge.base.errors import UsageError
from dico_edge.base.text import folded
from dico_edge.gallery.camera_limit import NO_LIMIT
from dico_edge.server.visits import Visit, Visiting, api_router
from dico_edge.team.users import UserBook, UserFacts

router = api_router()


class Rights(BaseModel):
    role: str = Field(description="viewer, operator or admin.")
    cameras: list[str] | None = Field(None, description="Only these; SITE/CAMERA or SITE/* for another site's.")


class NewUser(Rights):
    name: str
    password: str | None = Field(None, description="None for a program, or for somebody who signs in at a proxy.")


class NewPassword(BaseModel):
    password: str


class NewToken(TypedDict):
    token: str


def _book(request: Request, visit: Visiting) -> UserBook:
    cameras = [span.camera for gallery in visit.searcher.galleries for span in gallery.overview.cameras()]
    return UserBook(request.app.state.authenticator.home, visit.user, cameras)


Users = Annotated[UserBook, Depends(_book)]


def _is_own(visit: Visit, name: str) -> bool:
    return folded(name) == folded(visit.caller.name or "")


def _is_full_admin(rights: Rights) -> bool:
    return folded(rights.role) == "admin" and rights.cameras is NO_LIMIT.names


@router.get("/users")
def users(book: Users) -> list[UserFacts]:
    """Every user."""
    return book.all()


@router.post("/users")
def add_user(visit: Visiting, book: Users, new: NewUser) -> UserFacts:
    """Add a user. From the first one on, everybody has to sign in."""
    book.check_new(new.name, new.role)
    if visit.caller.name is None and not (_is_full_admin(new) and new.password):
        raise UsageError("The first user must be an admin of all cameras, with a password, or nobody could add more.")
    return book.add(new.name, new.role, new.cameras, new.password)


@router.put("/users/{name}")
def change_user(visit: Visiting, book: Users, name: str, rights: Rights) -> UserFacts:
    """Set a user's role and cameras."""
    if _is_own(visit, name) and not _is_full_admin(rights):
        raise UsageError("You cannot take your own rights away. Another admin can.")
    return book.change(name, rights.role, rights.cameras)


@router.delete("/users/{name}", status_code=204)
def remove_user(visit: Visiting, book: Users, name: str) -> None:
    """Remove a user, which ends their sessions and their token at once."""
    if _is_own(visit, name):
        raise UsageError("You cannot remove yourself. Another admin can.")
    book.remove(name)


@router.put("/users/{name}/password")
def set_password(book: Users, name: str, new: NewPassword) -> UserFacts:
    """Give a user a new password, which ends their sessions at once."""
    return book.set_password(name, new.password)


@router.post("/users/{name}/token")
def new_token(book: Users, name: str) -> NewToken:
    """Make a token for a program that acts as this user, in place of their last. It cannot be read again."""
    return NewToken(token=book.new_token(name))
