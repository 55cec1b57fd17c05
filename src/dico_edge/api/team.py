"""The commands for a team: its users, the site's rules for searches, and the audit log."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from typing_extensions import TypedDict

from dico_edge.api import defaults
from dico_edge.base.errors import UsageError
from dico_edge.base.files import PathLike, write_file
from dico_edge.gallery.operator.audit import AuditCheck
from dico_edge.gallery.records import AuditEntry
from dico_edge.gallery.store import Gallery
from dico_edge.reports.audit_log import audit_csv, audit_filter
from dico_edge.team.refused_words import checked_words, is_same_word
from dico_edge.team.users import UserBook, UserFacts

log = logging.getLogger(__name__)


class PolicyFacts(TypedDict):
    require_reason: bool
    refused_words: list[str]


def _listed(given: str | Sequence[str]) -> list[str]:
    return [given] if isinstance(given, str) else list(given)


def users(gallery: PathLike = defaults.GALLERY) -> list[UserFacts]:
    """The users who can sign in to a gallery's server.

    Args:
        gallery: The gallery's folder.
    """
    with Gallery(gallery) as opened:
        return UserBook(opened).all()


def add_user(
    name: str,
    role: str,
    gallery: PathLike = defaults.GALLERY,
    *,
    camera: str | Sequence[str] = (),
    password: str | Callable[[], str] | None = None,
) -> UserFacts:
    """Add a user. From the first one on, the gallery's server asks everybody to sign in.

    Args:
        name: Its case and spacing do not matter when signing in.
        role: "viewer", "operator" or "admin".
        gallery: The gallery's folder.
        camera: Only this camera, or these. Another site's is "SITE/CAMERA", and all of them "SITE/*".
        password: Of 8 characters or more, or a function that asks for it. A program, or somebody who signs in at a
            proxy, needs none.
    """
    with Gallery(gallery) as opened:
        book = UserBook(opened)
        book.check_new(name, role)
        return book.add(name, role, _listed(camera) or None, password() if callable(password) else password)


def change_user(
    name: str,
    gallery: PathLike = defaults.GALLERY,
    *,
    role: str | None = None,
    camera: str | Sequence[str] | None = None,
) -> UserFacts:
    """Change what a user may do and see. It holds from their next request.

    Args:
        name: The user's name.
        gallery: The gallery's folder.
        role: A new role.
        camera: The cameras that they are limited to from now on. An empty list lifts the limit.
    """
    with Gallery(gallery) as opened:
        book = UserBook(opened)
        account = book.get(name)
        cameras = sorted(account.limit.names or ()) if camera is None else _listed(camera)
        return book.change(name, role or account.role, cameras or None)


def remove_user(name: str, gallery: PathLike = defaults.GALLERY) -> None:
    """Remove a user, which ends their sessions and their token at once.

    Args:
        name: The user's name.
        gallery: The gallery's folder.
    """
    with Gallery(gallery) as opened:
        UserBook(opened).remove(name)
        if not opened.accounts.any():
            log.warning("That was the last user. From its next start, a server with no token lets in all of localhost.")


def set_password(name: str, password: str | Callable[[], str], gallery: PathLike = defaults.GALLERY) -> None:
    """Give a user a new password, which ends their sessions at once.

    Args:
        name: The user's name.
        password: Of 8 characters or more, or a function that asks for it.
        gallery: The gallery's folder.
    """
    with Gallery(gallery) as opened:
        book = UserBook(opened)
        book.get(name)
        book.set_password(name, password() if callable(password) else password)


def new_token(name: str, gallery: PathLike = defaults.GALLERY) -> str:
    """Make the token with which a program acts as a user, in place of their last. It cannot be read again.

    Args:
        name: The user's name.
        gallery: The gallery's folder.
    """
    with Gallery(gallery) as opened:
        return UserBook(opened).new_token(name)


def policy(
    gallery: PathLike = defaults.GALLERY,
    *,
    require_reason: bool | None = None,
    refuse: str | Sequence[str] = (),
    allow: str | Sequence[str] = (),
) -> PolicyFacts:
    """Change a site's rules for searches, and return them.

    Args:
        gallery: The gallery's folder.
        require_reason: Whether each search needs a reason or a case.
        refuse: A word or phrase that may not be searched for, or several.
        allow: The same, to take off that list.
    """
    with Gallery(gallery) as opened:
        rules = opened.accounts.policy
        words = checked_words([*rules.refused_words, *_listed(refuse)])
        for word in checked_words(_listed(allow)):
            if not any(is_same_word(word, each) for each in words):
                raise UsageError(f"{word!r} is not among the refused words.")
            words = tuple(each for each in words if not is_same_word(word, each))
        rules = replace(rules, refused_words=words)
        opened.accounts.set_policy(rules if require_reason is None else replace(rules, require_reason=require_reason))
        return PolicyFacts(require_reason=opened.accounts.policy.require_reason, refused_words=list(words))


def audit(
    gallery: PathLike = defaults.GALLERY,
    *,
    last: int | None = None,
    user: str | None = None,
    since: str | None = None,
    until: str | None = None,
    action: str | None = None,
    csv: PathLike | None = None,
) -> list[AuditEntry]:
    """The log of searches, exports, erasures and changes, oldest first.

    Args:
        gallery: The gallery's folder.
        last: Only this many entries, the latest.
        user: Only this user's, with those that another site made on their behalf.
        since: Only from this time, written as for `search`.
        until: Only up to this time.
        action: Only of this kind, such as "search".
        csv: Where to write them for a spreadsheet.
    """
    if csv and Path(csv).exists() and Path(csv).suffix.lower() != ".csv":
        raise UsageError(f"--csv would overwrite {csv}. Give a name that ends in .csv.")
    chosen = audit_filter(user=user, since=since, until=until, action=action)
    with Gallery(gallery) as opened:
        entries = opened.audit.entries(last, chosen)
        if csv:
            write_file(Path(csv), audit_csv(entries))
            opened.audit.record_reading("export", kind="audit", entries=len(entries), to=str(Path(csv).resolve()))
        return entries


def verify_audit(gallery: PathLike = defaults.GALLERY, *, known_hash: str | None = None) -> AuditCheck:
    """Check that no entry of the audit log has been changed or removed.

    Args:
        gallery: The gallery's folder.
        known_hash: The `last_hash` of an earlier check. Only with it can a log that was rewritten whole be told.
    """
    with Gallery(gallery) as opened:
        return opened.audit.check(known_hash)
