"""Failures that a user can act on."""

from importlib.util import find_spec


class DicoError(Exception):
    """A failure whose message gives the cause and, where there is one, the remedy."""


class UsageError(DicoError):
    """The request itself is wrong; the command line exits with 2."""


def require(extra: str, *modules: str) -> None:
    """Name the extra to install when one of its modules is missing."""
    for module in modules:
        if find_spec(module) is None:
            raise DicoError(f"{module} is not installed. In the project's folder run: pip install '.[{extra}]'")


def check_format(kind: str, where: object, found: object, known: int) -> None:
    if not isinstance(found, int) or found < 1:
        raise DicoError(f"The {kind} at {where} is damaged: it has no format version.")
    if found > known:
        raise DicoError(
            f"The {kind} at {where} has format {found}, and this release reads up to {known}. Upgrade dico-edge."
        )
