"""Every speed target, each as a ratio to a baseline in the same run: python -m benchmarks.speed BUNDLE FOOTAGE"""

import tempfile
from pathlib import Path
from typing import Annotated

import typer

import dico_edge
from benchmarks import backends, encoding, feeding, indexing, page, searching
from benchmarks.measuring import Setup

PARTS = {
    "busy": indexing.busy,
    "openvino": backends.openvino,
    "quiet": indexing.quiet,
    "free": feeding.free_graphs,
    "fed": feeding.on_gpu,
    "cpu": encoding.on_cpu,
    "gpu": encoding.on_gpu,
    "rank": searching.ranking,
    "warm": searching.warm,
    "page": page.steps,
    "cold": searching.cold,
}


def main(
    bundle: Annotated[Path, typer.Argument(help="The starter.")],
    footage: Annotated[Path, typer.Argument(help="A folder with kiosk.mp4, hikers.mp4 and vtest.avi.")],
    only: Annotated[list[str] | None, typer.Option(help=f"Some of: {', '.join(PARTS)}.")] = None,
    rows: Annotated[int, typer.Option(help="Sightings to rank; a million take 12 GB of disk.")] = 1_000_000,
) -> None:
    for precision in ("auto", "fp32", "int8"):  # What is done once on each machine is not timed.
        with dico_edge.Model(bundle, "cpu", precision) as model:
            identity = {model.load(role).backend.identity for role in model.bundle.roles}.pop()
    print(identity)
    with tempfile.TemporaryDirectory(prefix="dico-edge-") as work:
        for name in only or PARTS:
            PARTS[name](Setup(bundle.resolve(), footage.resolve(), Path(work), rows))


if __name__ == "__main__":
    typer.run(main)
