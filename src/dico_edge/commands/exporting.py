"""The command that makes a bundle."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from dico_edge import api, console
from dico_edge.api import defaults
from dico_edge.commands.options import File, Json, Text, show


def export(
    checkpoint: Annotated[File, Argument(help="Train's folder or an IRRA .pth; with none, the starter.")] = None,
    out: Annotated[Path, Option(help="The bundle's folder, or a .zip, .tar or .tar.gz.")] = Path(defaults.BUNDLE),
    int8: Annotated[bool, Option("--int8", help="Add INT8 graphs, if they pass the accuracy gate.")] = False,
    calib: Annotated[list[Path] | None, Option(help="A data set, crops or footage; may be repeated.")] = None,
    detector: Annotated[Text, Option(help="A DETR-family model from transformers, an .onnx file, or none.")] = None,
    max_drop: Annotated[float, Option(help="The points of mAP that INT8 may cost.")] = defaults.MAX_DROP,
    backbone: Annotated[Text, Option(help="A SigLIP or CLIP to export untrained, by name or folder.")] = None,
    only: Annotated[Text, Option(help="Write just this precision: fp32, fp16 or int8.")] = None,
    device: Annotated[Text, Option("--for", help="Write just what this runs: cpu or tensorrt.")] = None,
    changes: Annotated[
        list[str] | None,
        Option("--detector-set", help="A setting of an .onnx detector, as NAME=VALUE; may be repeated."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Write a bundle, which runs without PyTorch."""
    facts = api.export(
        checkpoint,
        out,
        int8=int8,
        calib=calib or (),
        detector=detector,
        max_drop=max_drop,
        backbone=backbone,
        only=only,
        device=device,
        detector_settings=dict(change.partition("=")[::2] for change in changes or ()),
    )
    show(facts, as_json, console.facts)
