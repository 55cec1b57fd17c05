"""A site's rules for searches: that each has a reason, and that some words may not be searched for."""

from collections.abc import Sequence

from dico_edge.base.errors import UsageError
from dico_edge.base.text import tidied
from dico_edge.gallery.operator.audit import Actor
from dico_edge.gallery.store import Gallery
from dico_edge.scoring.reading import check_query
from dico_edge.team.refused_words import refused_in

LONGEST_REASON = 500


class AgainstPolicy(UsageError):
    """The site's rules forbid the search."""


def checked_reason(reason: str | None) -> str | None:
    """None for one that says nothing."""
    if len(reason or "") > LONGEST_REASON:
        raise UsageError(f"A reason takes up to {LONGEST_REASON} characters.")
    return tidied(reason) if reason and any(map(str.isalnum, reason)) else None


def needs_reason(galleries: Sequence[Gallery]) -> bool:
    return any(gallery.accounts.policy.require_reason for gallery in galleries)


def check_search(galleries: Sequence[Gallery], text: str | None, actor: Actor) -> None:
    """Raise and log a refusal if any of the galleries forbids a search, or an alert, for a description."""
    words = [word for gallery in galleries for word in gallery.accounts.policy.refused_words]
    if text is not None:
        check_query(text)
    if found := list(dict.fromkeys(refused_in(text or "", words))):
        listed = " or ".join(f'"{word}"' for word in found)
        error = AgainstPolicy(f"This site does not allow searching people by {listed}. Describe what they wear.")
    elif needs_reason(galleries) and not actor.context.keys() & {"reason", "case"}:
        error = AgainstPolicy("This site needs a reason, or a case, for each search", "Give one with --reason.")
    else:
        return
    for gallery in galleries:
        gallery.audit.record_reading("refused", actor, query=text, cause=error.cause)
    raise error
