"""The command that reads recorded footage."""

from dataclasses import asdict
from inspect import signature
from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option

from dico_edge import api, console
from dico_edge.api import defaults
from dico_edge.commands.options import (
    GALLERY,
    Backend,
    Camera,
    DetectSize,
    File,
    Fps,
    Gallery,
    Json,
    Model,
    Pattern,
    Precision,
    Rotate,
    Text,
    Zone,
    show,
)
from dico_edge.commands.sites import SiteFile, flags_given
from dico_edge.dry_run import show as show_preview
from dico_edge.indexing.options import IndexOptions


def index(
    context: Context,
    footage: Annotated[list[Path] | None, Argument(help="Videos, stills and folders.")] = None,
    gallery: Gallery = GALLERY,
    model: Model = None,
    fps: Fps = IndexOptions.fps,
    detect_size: DetectSize = IndexOptions.detect_size,
    crops: Annotated[bool, Option("--crops", help="Each picture is one person already.")] = False,
    rotate: Rotate = IndexOptions.rotate,
    camera: Camera = None,
    start: Annotated[Text, Option(help="When the one file given began.")] = None,
    timezone: Zone = None,
    sidecar: Annotated[File, Option(help="A CSV file with the columns file, time and camera.")] = None,
    name_pattern: Pattern = None,
    rebuild: Annotated[bool, Option("--rebuild", help="Move the gallery to --model, from its stored crops.")] = False,
    jobs: Annotated[int | None, Option(help="Files read at once; with --ray, workers.")] = None,
    ray: Annotated[Text, Option(help="A Ray cluster's address, or local.")] = None,
    hardware_decode: Annotated[Text, Option(help="An FFmpeg device to decode on, such as cuda.")] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Only print each file's camera and time.")] = False,
    backend: Backend = defaults.BACKEND,
    precision: Precision = defaults.PRECISION,
    config: SiteFile = None,
    as_json: Json = False,
) -> None:
    """Find and encode the people in footage."""
    flags = flags_given(context, "dry_run", "as_json")
    if dry_run:
        files = api.preview(**{name: flags[name] for name in signature(api.preview).parameters if name in flags})
        show({"files": [asdict(file) for file in files]}, as_json, lambda _: show_preview(files))
        return
    try:
        report = api.index(**flags)
    except api.NothingRead as error:
        show(asdict(error.report), as_json, lambda _: None)
        raise
    show(asdict(report), as_json, lambda _: console.indexed(report))
