"""The commands that check this machine."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from dico_edge import api, console
from dico_edge.api import defaults
from dico_edge.base.errors import DicoError, UsageError
from dico_edge.base.text import counted
from dico_edge.commands.options import Backend, File, Json, Precision, show
from dico_edge.export.starter import STARTER_NAME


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
    bundle: Annotated[Path, Argument(help="A bundle, or starter.")] = Path(STARTER_NAME),
    cameras: Annotated[
        File, Option(metavar="CLIP", help="Find how many cameras like this video the machine keeps up with.")
    ] = None,
    fps: Annotated[float | None, Option(help="With --cameras: frames sampled each second.  [default: 3]")] = None,
    backend: Backend = defaults.BACKEND,
    precision: Precision = defaults.PRECISION,
    as_json: Json = False,
) -> None:
    """Measure a bundle's speed and memory on each back end and precision, or how many cameras it keeps up with."""
    if cameras:
        rate = {} if fps is None else {"fps": fps}
        show(api.bench_cameras(cameras, bundle, backend=backend, precision=precision, **rate), as_json, _capacity)
    elif fps is not None:
        raise UsageError("--fps goes with --cameras.")
    else:
        rows = api.bench(bundle, backend=backend, precision=precision)
        show({"rows": rows}, as_json, lambda _: console.speeds(rows))


def _capacity(found: dict[str, Any]) -> None:
    trials = sorted(found["trials"], key=lambda trial: trial["cameras"])
    rows = ((each["cameras"], "yes" if each["kept_up"] else "no", each["lag"]) for each in trials)
    console.table(("cameras", "kept up", "most lag, s"), rows)
    most = ("at least " if trials[-1]["kept_up"] else "") + counted(found["cameras"], "camera")
    kind = "{width}x{height} at {clip_fps:g} frames a second".format(**found)
    console.say(f"This machine keeps up with {most} like this one, {kind}.")
