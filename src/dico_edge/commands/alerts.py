"""The command that saves alerts."""

from typing import Annotated

from typer import Argument, Option

from dico_edge import api, console
from dico_edge.commands.options import GALLERY, Gallery, Text


def alert(
    text: Annotated[Text, Argument(help="A description to save.")] = None,
    webhook: Annotated[Text, Option(help="Where `watch` posts strong matches.")] = None,
    remove: Annotated[int | None, Option(help="An alert's number.")] = None,
    gallery: Gallery = GALLERY,
) -> None:
    """Save, list or remove the descriptions that `watch` alerts on."""
    console.alerts(api.alert(text, webhook, gallery=gallery, remove=remove))
