"""The command that indexes live cameras. It loads OpenCV and FFmpeg only when called."""

import threading
from collections.abc import Sequence
from pathlib import Path

from dico_edge.api import defaults
from dico_edge.api.loading import model_for
from dico_edge.base.errors import UsageError
from dico_edge.base.files import PathLike, Paths, as_paths
from dico_edge.gallery.store import Gallery
from dico_edge.indexing.options import IndexOptions


def watch(
    targets: Paths,
    gallery: PathLike = defaults.GALLERY,
    *,
    model: PathLike | None = None,
    fps: float = IndexOptions.fps,
    detect_size: int = IndexOptions.detect_size,
    rotate: int = IndexOptions.rotate,
    camera: str | None = None,
    timezone: str | None = None,
    name_pattern: str | None = None,
    alerts: Sequence[str] = (),
    webhook: str | None = None,
    tls_ca: PathLike | None = None,
    tls_verify: bool = True,
    stop: threading.Event | None = None,
    backend: str = defaults.BACKEND,
    precision: str = defaults.PRECISION,
) -> None:
    """Index live streams and growing folders until `stop` is set.

    Args:
        targets: Folders, and streams as "gate=rtsp://..." or a bare address.
        gallery: The gallery's folder, which is made if need be.
        model: A bundle, or "starter". By default the gallery's own, or for a new one the starter.
        fps: Frames sampled each second.
        detect_size: The frame's longer side for the detector.
        rotate: Turn every stream and file 90, 180 or 270 degrees clockwise.
        camera: The name of a camera that is given none.
        timezone: The zone of times that give none. By default this machine's.
        name_pattern: How files' names hold the camera and time, as for `index`.
        alerts: Descriptions to alert on, which are saved in the gallery.
        webhook: Where those alerts are posted.
        tls_ca: A PEM file of the certificates or authorities of TLS cameras.
        tls_verify: False accepts any camera's certificate.
        stop: Set it from another thread to store what is in view and return.
        backend: "auto", "tensorrt", "cuda" or "cpu".
        precision: "auto", "fp32", "fp16" or "int8".
    """
    from dico_edge.footage.tls import Trust
    from dico_edge.indexing.intake import Intake
    from dico_edge.live import watching

    names = [str(target) for target in as_paths(targets)]
    if not names:
        raise UsageError("Give some streams or folders to watch.")
    if bool(alerts) != bool(webhook):
        raise UsageError("--alert and --webhook go together.")
    options = IndexOptions(
        fps=fps,
        detect_size=detect_size,
        rotate=rotate,
        camera=camera,
        timezone=timezone,
        name_pattern=name_pattern,
        only_new=True,
    )
    labeller = options.labeller()
    trust = Trust(Path(tls_ca) if tls_ca else None, tls_verify)
    with (
        model_for(gallery, model, backend, precision) as loaded,
        Gallery.for_indexing(gallery, loaded.bundle) as opened,
    ):
        for text in alerts:
            opened.alerts.add(text, str(webhook))
        intake = Intake(opened, loaded.manifest, options, labeller)
        watching.watch(loaded, intake, names, stop or threading.Event(), trust)
