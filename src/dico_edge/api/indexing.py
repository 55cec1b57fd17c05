"""The commands that fill a gallery. They load OpenCV and FFmpeg only when called, so that a search starts quickly."""

from collections.abc import Sequence
from contextlib import ExitStack
from functools import cache
from typing import TYPE_CHECKING

from dico_edge.api import defaults
from dico_edge.api.loading import model_of, with_settings
from dico_edge.base.errors import UsageError
from dico_edge.base.files import PathLike, Paths, as_paths
from dico_edge.gallery.store import Gallery
from dico_edge.indexing.options import IndexOptions
from dico_edge.indexing.results import FilePreview, IndexReport
from dico_edge.runtime.model import Model

if TYPE_CHECKING:
    from dico_edge.config.settings import SiteSettings


@with_settings
def index(
    settings: "SiteSettings",
    /,
    footage: Paths = (),
    gallery: PathLike = defaults.GALLERY,
    *,
    model: PathLike | Model | None = None,
    fps: float = IndexOptions.fps,
    detect_size: int = IndexOptions.detect_size,
    crops: bool = IndexOptions.crops,
    rotate: int = IndexOptions.rotate,
    camera: str | None = None,
    start: str | None = None,
    timezone: str | None = None,
    sidecar: PathLike | None = None,
    name_pattern: str | None = None,
    rebuild: bool = False,
    jobs: int | None = None,
    ray: str | None = None,
    hardware_decode: str | None = None,
    backend: str = defaults.BACKEND,
    precision: str = defaults.PRECISION,
    config: PathLike | None = None,
) -> IndexReport:
    """Find and encode the people in videos and stills, and add them to a gallery.

    Args:
        footage: A file or folder, or several. What is already indexed at these settings is passed over.
        gallery: The gallery's folder, which is made if need be.
        model: A bundle, "starter" or a loaded `Model`. By default the gallery's own, or for a new one the starter.
        fps: Frames sampled each second. More follows fast people better, and takes longer.
        detect_size: The frame's longer side for the detector. Raise it for distant people.
        crops: Take each still as one person, with no detector.
        rotate: Turn the footage 90, 180 or 270 degrees clockwise, for a camera that is not mounted upright.
        camera: The camera's name. By default it is read from each file's name or folder.
        start: When the one file given began.
        timezone: The zone of times that give none, such as "Europe/Paris". By default this machine's.
        sidecar: A CSV file with the columns file, time and camera.
        name_pattern: How names hold the camera and time, such as "{camera}_%d%m%Y-%H%M%S".
        rebuild: First move the gallery to `model`, from its stored crops. `footage` may then be empty.
        jobs: Files read at once; with `ray`, workers.
        ray: A Ray cluster's address, or "local".
        hardware_decode: An FFmpeg device to decode on, such as "cuda".
        backend: "auto", or one of those that `Model` lists, such as "tensorrt", "cpu" or "openvino".
        precision: "auto", "fp32", "fp16" or "int8".
        config: A site's file. It gives each camera's settings, and any that is not passed here. With no `footage`,
            its folders are indexed.

    Raises:
        NothingRead: Every file was skipped.
    """
    from dico_edge.indexing.running import index_footage
    from dico_edge.live.model_swap import rebuild_with

    paths = as_paths(footage) if rebuild else _footage(settings, footage, "index")
    gallery, options = settings.sole_gallery, settings.indexing
    labeller = options.labeller()
    with ExitStack() as stack:

        @cache
        def load() -> Model:
            return model if isinstance(model, Model) else stack.enter_context(model_of(settings, is_moving=rebuild))

        if rebuild:
            with Gallery(gallery) as opened:
                rebuild_with(opened, load)
                if not paths:
                    return IndexReport([], opened.sightings.count(), load().used())
        return index_footage(paths, gallery, load, options, labeller, settings.profiles(), settings.apply_to)


def _footage(settings: "SiteSettings", given: Paths, verb: str) -> Sequence[PathLike]:
    from dico_edge.config.targets import folders_in

    if not (paths := as_paths(given) or [folder.path for folder in folders_in(settings.file, must_exist=True)]):
        in_file = f" {settings.path} names no folder." if settings.path else ""
        raise UsageError(f"Give some footage to {verb}: files or folders.{in_file}")
    return paths


@with_settings
def preview(
    settings: "SiteSettings",
    /,
    footage: Paths = (),
    *,
    camera: str | None = None,
    start: str | None = None,
    timezone: str | None = None,
    sidecar: PathLike | None = None,
    name_pattern: str | None = None,
    config: PathLike | None = None,
) -> list[FilePreview]:
    """Each file's camera and time as a new gallery would have them. It loads no model, and writes nothing.

    Args:
        footage: A file or folder, or several.
        camera: The camera's name. By default it is read from each file's name or folder.
        start: When the one file given began.
        timezone: The zone of times that give none. By default this machine's.
        sidecar: A CSV file with the columns file, time and camera.
        name_pattern: How names hold the camera and time, as for `index`.
        config: A site's file, as for `index`.
    """
    from dico_edge.indexing.previews import previews
    from dico_edge.indexing.profiles import Profile

    return previews(_footage(settings, footage, "look at"), Profile.of(settings.indexing), settings.profiles())
