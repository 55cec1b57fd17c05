"""The commands that check and measure this machine."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from dico_edge.api import defaults
from dico_edge.api.loading import starter_path
from dico_edge.base.files import PathLike
from dico_edge.runtime.bundle import Bundle


def doctor(bundle: PathLike | None = None) -> list[dict[str, str]]:
    """Check this machine. Each finding has a subject, a status (ok, absent or fault), a detail and a remedy.

    Args:
        bundle: A bundle to check on every back end. By default the starter, if it has been built.
    """
    from dico_edge.runtime.doctor import examine

    cached = starter_path() if starter_path().exists() else None
    return [asdict(finding) for finding in examine(Path(bundle) if bundle else cached)]


def bench(
    bundle: PathLike, *, backend: str = defaults.BACKEND, precision: str = defaults.PRECISION
) -> list[dict[str, Any]]:
    """Measure speed and memory, with a row for each back end and precision.

    Args:
        bundle: The bundle's folder.
        backend: "tensorrt", "cuda" or "cpu", or "auto" for all that are present.
        precision: "fp32", "fp16" or "int8", or "auto" for all that are worth using.
    """
    from dico_edge.runtime import bench as measuring

    return measuring.bench(Bundle(bundle), backend, precision)
