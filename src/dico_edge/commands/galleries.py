"""The commands that look after a gallery."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from dico_edge import api, console
from dico_edge.base.errors import UsageError
from dico_edge.base.text import counted, parse_size, size_in_words, span
from dico_edge.commands.options import GALLERY, Gallery, Json, Model, Text, Yes, show


def info(
    path: Annotated[Path, Argument(help="A gallery or a bundle.")] = GALLERY,
    verify: Annotated[bool, Option("--verify", help="Check even a large gallery for damage.")] = False,
    as_json: Json = False,
) -> None:
    """Describe a gallery or a bundle."""
    show(api.info(path, verify=verify), as_json, console.facts)


def _ask(count: int) -> bool:
    console.reporter.clear()
    print(f"Erase {counted(count, 'sighting')} for good? [y/N] ", end="", file=sys.stderr, flush=True)
    if not (answer := sys.stdin.readline()):
        raise UsageError("There was no answer, so nothing was erased. Add --yes to erase without being asked.")
    return answer.strip().lower() in ("y", "yes")


def forget(
    gallery: Gallery = GALLERY,
    ids: Annotated[list[str] | None, Option("--id", help="A sighting; may be repeated.")] = None,
    source: Annotated[Text, Option(help="Everybody in a file.")] = None,
    camera: Annotated[Text, Option(help="Everybody on a camera.")] = None,
    older_than: Annotated[Text, Option(help="Everybody seen longer ago than this, such as 30d.")] = None,
    yes: Yes = False,
) -> None:
    """Erase sightings from a gallery, for good."""
    count = api.forget(
        gallery, ids=ids or (), source=source, camera=camera, older_than=older_than, confirm=None if yes else _ask
    )
    console.say(f"Erased {counted(count, 'sighting')}. The footage remains, and so does anything exported from it.")


def retention(
    period: Annotated[Text, Argument(help="Such as 30d, or off.")] = None,
    gallery: Gallery = GALLERY,
    max_size: Annotated[Text, Option(help="Erase the oldest to stay under this, such as 20GB, or off.")] = None,
    yes: Yes = False,
) -> None:
    """Show or set how long a gallery keeps sightings, and how large it may grow."""
    if max_size not in (None, "off"):
        parse_size(str(max_size))  # Before the period erases anything.
    seconds = api.retention(gallery, period, confirm=None if yes else _ask)
    cap = api.size_cap(gallery, max_size, confirm=None if yes else _ask)
    console.say(f"Sightings are kept for {span(seconds)}." if seconds else "Sightings are kept until they are erased.")
    if cap:
        console.say(f"The oldest are erased to keep the gallery under {size_in_words(cap)}.")


def backup(out: Annotated[Path, Option(help="A new folder.")], gallery: Gallery = GALLERY) -> None:
    """Copy a gallery, even while it is being written to."""
    console.say(f"Wrote {out}: a gallery of {counted(api.backup(gallery, out), 'sighting')}, checked for damage.")


def repair(
    gallery: Gallery = GALLERY,
    drop_damaged: Annotated[bool, Option("--drop-damaged", help="Delete what is damaged, and keep the rest.")] = False,
) -> None:
    """Check a gallery's database, and remake its scan files from it."""
    count = api.repair(gallery, drop_damaged=drop_damaged)
    console.say(f"The gallery is whole, with {counted(count, 'sighting')}.")


def split(
    ids: Annotated[list[str], Argument(help="Sightings of one person, which stay together.")],
    gallery: Gallery = GALLERY,
) -> None:
    """Take sightings out of a person that they were wrongly joined to."""
    console.say(f"Split off as person {api.split(ids, gallery)}. Later linking will not undo that.")


def link(gallery: Gallery = GALLERY, model: Model = None) -> None:
    """Group a gallery's sightings into people afresh. Splits hold."""
    console.say(f"The gallery holds {console.people_counted(api.link(gallery, model=model))}.")


def learn(
    gallery: Gallery = GALLERY,
    off: Annotated[bool, Option("--off", help="Undo it, and learn nothing more until asked.")] = False,
    as_json: Json = False,
) -> None:
    """Learn a site's cameras from its own tracks, to link and rank people better."""
    show(api.learn(gallery, off=off), as_json, console.learning)


def caption(sighting: str, text: str, gallery: Gallery = GALLERY) -> None:
    """Store a description of a sighting, to train on."""
    api.caption(sighting, text, gallery)


def dataset(out: Annotated[Path, Option(help="A new folder.")], gallery: Gallery = GALLERY) -> None:
    """Write a gallery's captioned sightings as a data set."""
    counts = api.dataset(gallery, out)
    amounts = f"{counts['identities']} identities, {counts['images']} images, {counts['captions']} captions"
    console.say(f"Wrote {out}: {amounts}.")
