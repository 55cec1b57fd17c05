"""The commands that check and measure this machine."""

from pathlib import Path

from typing_extensions import TypedDict

from dico_edge.api import defaults
from dico_edge.api.loading import bundle_named
from dico_edge.base.files import PathLike
from dico_edge.export.starter import STARTER_NAME
from dico_edge.export.starter.cache import starter_path
from dico_edge.runtime.bench import Speed
from dico_edge.runtime.bench import bench as measure
from dico_edge.runtime.bundle import Bundle


class Finding(TypedDict):
    subject: str
    status: str  # ok, absent or fault
    detail: str
    remedy: str


def doctor(bundle: PathLike | None = None) -> list[Finding]:
    """Check this machine, and say how to mend what is wrong.

    Args:
        bundle: A bundle, or "starter", to check on every back end. By default the starter, if it has been built.
    """
    from dico_edge.runtime.doctor import examine

    if str(bundle) == STARTER_NAME:
        bundle = bundle_named(STARTER_NAME)
    cached = starter_path() if starter_path().exists() else None
    found = examine(Path(bundle) if bundle else cached)
    return [Finding(subject=each.subject, status=each.status, detail=each.detail, remedy=each.remedy) for each in found]


def bench(bundle: PathLike, *, backend: str = defaults.BACKEND, precision: str = defaults.PRECISION) -> list[Speed]:
    """Measure speed and memory, with a row for each back end and precision.

    Args:
        bundle: A bundle's folder, archive or repository.
        backend: A back end's name, as `Model` lists them, or "auto" for all that are present.
        precision: "fp32", "fp16" or "int8", or "auto" for all that are worth using.
    """
    return measure(Bundle(bundle_named(bundle)), backend, precision)
