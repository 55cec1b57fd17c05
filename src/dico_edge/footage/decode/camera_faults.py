"""Why a camera gave no pictures, in words that hold no credentials."""

from dico_edge.base.errors import DicoError


class CameraFault(DicoError):
    """A camera could not be reached or read. Its cause is a clause, such as "the picture has stopped"."""


class LoginRefused(CameraFault):
    """The camera turned the login down. Many lock the account after a few tries, so do not try again soon."""
