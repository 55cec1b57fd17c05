"""The commands that check and measure this machine."""

from pathlib import Path
from typing import TYPE_CHECKING

from typing_extensions import TypedDict

from dico_edge.api import defaults
from dico_edge.api.loading import bundle_named
from dico_edge.base.files import PathLike
from dico_edge.export.starter import STARTER_NAME
from dico_edge.export.starter.cache import starter_path
from dico_edge.indexing.options import IndexOptions
from dico_edge.runtime.bench import Speed
from dico_edge.runtime.bench import bench as measure
from dico_edge.runtime.bundle import Bundle

if TYPE_CHECKING:
    from dico_edge.live.health.capacity import CameraCapacity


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


def bench_cameras(
    clip: PathLike,
    bundle: PathLike = STARTER_NAME,
    *,
    fps: float = IndexOptions.fps,
    backend: str = defaults.BACKEND,
    precision: str = defaults.PRECISION,
) -> "CameraCapacity":
    """Find how many cameras like one clip `watch` keeps up with, by running them. It takes some minutes.

    The answer's `cameras` is that number, and `trials` has a row for each number that was tried.

    Args:
        clip: A video from such a camera, as busy as it gets. It is played in a loop, on loopback.
        bundle: A bundle's folder, archive or repository.
        fps: Frames sampled each second.
        backend: "auto", or one of those that `Model` lists.
        precision: "auto", "fp32", "fp16" or "int8".
    """
    from dico_edge.live.health.capacity import camera_capacity
    from dico_edge.live.health.looped_clip import LoopedClip

    looped, flags = LoopedClip(Path(clip)), {"fps": IndexOptions(fps=fps).fps, "backend": backend}
    flags |= {"precision": precision, "model": bundle_named(bundle)}
    return camera_capacity(looped, [f"--{name}={value}" for name, value in flags.items()])
