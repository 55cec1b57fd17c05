"""The command line: the list of commands, and how a failure is told."""

import io
import logging
import os
import sys
from collections.abc import Callable
from typing import Annotated

import typer
from typer import Option

from dico_edge import __version__, console
from dico_edge.base.errors import DicoError, Faults, MissingExtra, UsageError
from dico_edge.base.text import one_line
from dico_edge.commands import (
    alerts,
    exporting,
    galleries,
    indexing,
    machine,
    onboarding,
    searching,
    sites,
    team,
    training,
    watching,
)

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)
_OPTIONAL_EXTRAS = (
    "train",
    "ray",
    "server",
    "setup",
)  # Any machine can take these. Its back ends' extras are a choice.
COMMANDS: dict[str, Callable[..., None]] = {
    "search": searching.search,
    "case": searching.case,
    "cases": searching.cases,
    "zone": searching.zone,
    "index": indexing.index,
    "setup": onboarding.setup,
    "watch": watching.watch,
    "serve": watching.serve,
    "health": sites.health,
    "info": galleries.info,
    "forget": galleries.forget,
    "retention": galleries.retention,
    "backup": galleries.backup,
    "audit": team.audit,
    "policy": team.policy,
    "repair": galleries.repair,
    "split": galleries.split,
    "link": galleries.link,
    "learn": galleries.learn,
    "alert": alerts.alert,
    "caption": galleries.caption,
    "dataset": galleries.dataset,
    "train": training.train,
    "eval": training.evaluate,
    "inspect": training.inspect,
    "export": exporting.export,
    "doctor": machine.doctor,
    "bench": machine.bench,
}
for _name, _command in COMMANDS.items():
    app.command(name=_name)(_command)
app.add_typer(team.user, name="user")


def _show_version(wanted: bool) -> None:
    if wanted:
        console.say(f"dico-edge {__version__}")
        raise typer.Exit


@app.callback()
def _root(_: Annotated[bool, Option("--version", callback=_show_version, help="Print the version.")] = False) -> None:
    """Find a described person in camera footage, on your own hardware."""


def _relaunch_with(extra: str, arguments: list[str]) -> None:
    """Under ./dico-edge, which names itself in the environment, have it install an extra and start again."""
    if launcher := os.environ.get("DICO_EDGE_LAUNCHER"):
        os.execve(launcher, [launcher, *arguments], os.environ | {"DICO_EDGE_ADD_EXTRA": extra})


def main(arguments: list[str] | None = None) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A name need not fit the terminal's encoding.
    logger = logging.getLogger("dico_edge")
    logger.addHandler(console.reporter)
    logger.setLevel(logging.INFO)
    logger.propagate = False
    try:
        app(arguments, prog_name="dico-edge")
    except Exception as error:
        if isinstance(error, MissingExtra) and error.extra in _OPTIONAL_EXTRAS:
            _relaunch_with(error.extra, sys.argv[1:] if arguments is None else arguments)
        if os.environ.get("DICO_EDGE_DEBUG"):
            raise
        if isinstance(error, OSError) and error.strerror:
            cause = f"{error.strerror}: {os.fsdecode(error.filename)}" if error.filename else error.strerror
        else:
            unexpected = f"Unexpected {type(error).__name__}: {error}. DICO_EDGE_DEBUG=1 shows where."
            cause = str(error) if isinstance(error, DicoError) else unexpected
        console.reporter.clear()
        lines = error.lines if isinstance(error, Faults) else [cause]
        print("Error: " + "\n  ".join(map(one_line, lines)), file=sys.stderr)
        sys.exit(2 if isinstance(error, UsageError) else 1)
