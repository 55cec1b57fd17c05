"""The command that saves alerts."""

from typing_extensions import TypedDict

from dico_edge.api import defaults
from dico_edge.base.errors import UsageError
from dico_edge.base.files import PathLike
from dico_edge.gallery.alerts import host_of
from dico_edge.gallery.store import Gallery


class SavedAlert(TypedDict):
    id: int
    text: str
    host: str  # Of the webhook, whose path is often its secret.


def alert(
    text: str | None = None,
    webhook: str | None = None,
    *,
    gallery: PathLike = defaults.GALLERY,
    remove: int | None = None,
) -> list[SavedAlert]:
    """Save or remove a description that `watch` alerts on, and return those that are saved.

    Args:
        text: A description to save.
        webhook: The http or https address that its strong matches are posted to.
        gallery: The gallery's folder.
        remove: The id of an alert to remove.
    """
    if (text is None) != (webhook is None):
        raise UsageError("An alert needs both a description and --webhook.")
    with Gallery(gallery) as opened:
        if text is not None and webhook is not None:
            opened.alerts.add(text, webhook)
        if remove is not None:
            opened.alerts.remove(remove)
        return [SavedAlert(id=each.id, text=each.text, host=host_of(each.webhook)) for each in opened.alerts.saved()]
