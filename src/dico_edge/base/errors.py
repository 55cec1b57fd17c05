"""Failures that a user can act on."""

from importlib.util import find_spec


class DicoError(Exception):
    """A failure that a user can act on. Its text is the cause, followed by the remedy where there is one.

    Args:
        cause: What went wrong.
        remedy: What to do about it, as whole sentences. It may name commands and flags, and the server leaves it out.
    """

    def __init__(self, cause: object = "", remedy: str = "") -> None:
        self.cause, self.remedy = str(cause), remedy
        super().__init__(f"{self.cause.removesuffix('.')}. {remedy}" if remedy else self.cause)


class UsageError(DicoError):
    """The request itself is wrong; the command line exits with 2.

    Args:
        cause: What is wrong with it.
        remedy: What to do about it, as whole sentences.
    """


class Faults(DicoError):
    """Several causes. They are printed a line each, where a line break in any other message is spelled out."""

    def __init__(self, *lines: str) -> None:
        super().__init__("\n  ".join(lines))
        self.lines = lines


class MissingExtra(DicoError):
    """A command needs one of the package's extras, which the launcher can install."""

    def __init__(self, module: str, extra: str) -> None:
        super().__init__(f"{module} is not installed", f"In the project's folder run: pip install '.[{extra}]'")
        self.extra = extra


def require(extra: str, *modules: str) -> None:
    """Name the extra to install when one of its modules is missing."""
    for module in modules:
        if find_spec(module) is None:
            raise MissingExtra(module, extra)


def require_training(*modules: str) -> None:
    require("train", "torch", "transformers", "timm", *modules)


def check_format(kind: str, where: object, found: object, known: int) -> None:
    if not isinstance(found, int) or found < 1:
        raise DicoError(f"The {kind} at {where} is damaged: it has no format version.")
    if found > known:
        cause = f"The {kind} at {where} has format {found}, and this release reads up to {known}"
        raise DicoError(cause, "Upgrade dico-edge.")
