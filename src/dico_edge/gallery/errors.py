"""The gallery's errors that callers handle differently from the rest."""

from pathlib import Path

from dico_edge.base.errors import DicoError


class NotWritable(DicoError):
    """The disk is full or read-only. It may pass, so a program that keeps running tries again."""


class Busy(NotWritable):
    """Another program holds the gallery's lock."""


class NoSuchSighting(DicoError):
    """The id is wrong, or the sighting has been erased or has expired."""


def no_room(folder: Path, cause: object) -> NotWritable:
    return NotWritable(
        f"Cannot write to the gallery at {folder}: {cause}. The disk may be full or read-only.",
        "All that was committed is safe; make room and run the command again.",
    )
