"""The flags that several commands share."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from dico_edge import console
from dico_edge.api import defaults

GALLERY = Path(defaults.GALLERY)
Text = str | None
File = Path | None
Gallery = Annotated[Path, Option(help="The gallery's folder.")]
Galleries = Annotated[
    list[Path] | None, Option("--gallery", help=f"A gallery; repeat to rank several.  [default: {GALLERY}]")
]
Model = Annotated[
    File,
    Option(
        help="A bundle's folder or archive, hf:OWNER/NAME, or starter.  [default: the gallery's own, or the starter]"
    ),
]
Backend = Annotated[str, Option(help="auto, tensorrt, cuda, cpu, openvino, openvino-gpu or openvino-npu.")]
Precision = Annotated[str, Option(help="auto, fp32, fp16 or int8.")]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
Fps = Annotated[float, Option(help="Frames sampled each second.")]
DetectSize = Annotated[int, Option(help="The frame's longer side for the detector. Raise it for distant people.")]
Rotate = Annotated[int, Option(help="Turn the footage 90, 180 or 270 degrees clockwise.")]
Camera = Annotated[Text, Option(help="The camera's name.  [default: from the file's name or folder]")]
Zone = Annotated[Text, Option(help="The zone of times that give none, such as Europe/Paris.")]
Pattern = Annotated[Text, Option(help="How names hold the camera and time, such as '{camera}_%d%m%Y-%H%M%S'.")]
Reason = Annotated[Text, Option(help="Why, for the audit log.")]
Sites = Annotated[
    list[str] | None,
    Option(help="Another site's server, as NAME=URL, with its token in DICO_EDGE_TOKEN_NAME; may be repeated."),
]
SiteTimeout = Annotated[float, Option(help="Seconds to wait for other sites.")]
Yes = Annotated[bool, Option("--yes", help="Do not ask first.")]
Dataset = Annotated[Path, Argument(help="A data set's folder, or a CSV or JSON Lines file.")]


def show(value: Any, as_json: bool, in_words: Callable[[Any], None]) -> None:
    (console.as_json if as_json else in_words)(value)
