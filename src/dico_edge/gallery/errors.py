"""The gallery's faults that callers tell apart."""

from dico_edge.base.errors import DicoError


class NotWritable(DicoError):
    """The disk is full or read-only."""


class NoSuchSighting(DicoError):
    """The id is wrong, or the sighting has been erased or has expired."""
