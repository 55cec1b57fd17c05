"""The commands that check this machine."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from dico_edge import api, console
from dico_edge.api import defaults
from dico_edge.base.errors import DicoError
from dico_edge.base.text import counted
from dico_edge.commands.options import Backend, File, Json, Precision, show


def doctor(
    bundle: Annotated[File, Argument(help="A bundle, or starter, to check on every back end.")] = None,
    as_json: Json = False,
) -> None:
    """Check this machine, and say how to mend what is wrong."""
    found = api.doctor(bundle)
    show({"findings": found}, as_json, lambda _: console.findings(found))
    if faults := sum(finding["status"] == "fault" for finding in found):
        raise DicoError(f"{counted(faults, 'fault')} found.")


def bench(
    bundle: Path, backend: Backend = defaults.BACKEND, precision: Precision = defaults.PRECISION, as_json: Json = False
) -> None:
    """Measure a bundle's speed and memory on each back end and precision."""
    rows = api.bench(bundle, backend=backend, precision=precision)
    show({"rows": rows}, as_json, lambda _: console.speeds(rows))
