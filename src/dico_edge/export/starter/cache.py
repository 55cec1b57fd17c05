"""A built-in model in this machine's cache: a bundle that begins with no graphs, and gains each when it is wanted.

The manifest is saved after each graph, so a build that was interrupted carries on from the last whole one.
"""

import logging
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from dico_edge.base.errors import DicoError
from dico_edge.base.files import cache_dir, new_file, scratch_folder, sha256, sync, write_file
from dico_edge.runtime.bundle import Bundle
from dico_edge.runtime.fetching import is_whole
from dico_edge.runtime.manifest import REFERENCES, TOKENIZER, Graph

if TYPE_CHECKING:
    from dico_edge.export.starter.shipped import Shipped

log = logging.getLogger(__name__)


def starter_path(*, parts: bool = True) -> Path:
    """The first needs a new number whenever the shipped files change, or a cached starter will not follow them."""
    return cache_dir().resolve() / ("starter-4" if parts else "starter-1")


def second_model_path() -> Path:
    """Its number follows the shipped files, as the starter's does."""
    return cache_dir().resolve() / "second-1"


def starter(*, parts: bool = True) -> Path:
    """The starter's folder, made or mended if need be. Galleries from before part slots keep the one without."""
    return _made(starter_path(parts=parts))


def second_model() -> Path:
    """The second model's folder, made or mended if need be."""
    return _made(second_model_path())


def _made(folder: Path) -> Path:
    if not is_whole(folder):
        with _writing(folder):
            if not is_whole(folder):
                _begin(folder)
    return folder


def _shipped_for(folder: Path) -> "Shipped":
    from dico_edge.export.starter import shipped  # It imports onnx, which most starts do not need.

    if folder == second_model_path():
        return shipped.Shipped(shipped.SECOND_DATA)
    return shipped.Shipped(parts=folder == starter_path())


def add_graph(bundle: Bundle, role: str, precision: str, target: str) -> None:
    """Write one graph, if this bundle is a built-in model in the cache and that model has such a graph."""
    folder = bundle.path
    if folder not in (starter_path(parts=bool(bundle.manifest.part_shape)), second_model_path()):
        return
    shipped = _shipped_for(folder)
    wanted = [(role, precision, "any"), (role, precision, target)]
    graph = next((each for each in shipped.graphs() if (each.role, each.precision, each.target) in wanted), None)
    if graph is None:
        return
    with _writing(folder):
        latest = Bundle(folder)  # Another process may have added this graph, or others.
        manifest = latest.manifest
        if precision not in latest.graphs(role, target):
            log.info("Writing the %s model's %s %s graph, once.", manifest.name, precision, role)
            with scratch_folder(folder / role) as scratch:
                names = shipped.convert(graph).save(scratch / graph.files[0])
                for name in names:
                    sync(scratch / name)
                    manifest.hashes[name] = sha256((scratch / name).replace(folder / name))
            manifest.graphs.append(replace(graph, files=names))
            manifest.save(folder)
    bundle.manifest.hashes = manifest.hashes  # First, since another thread may be loading one of the graphs.
    bundle.manifest.graphs = manifest.graphs


@contextmanager
def _writing(folder: Path) -> Iterator[None]:
    """One process writes at a time. It first clears away what one that was killed left half written."""
    from filelock import FileLock

    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.with_suffix(".lock")):
        for abandoned in folder.glob(".*.part"):
            shutil.rmtree(abandoned) if abandoned.is_dir() else abandoned.unlink()
        yield


def _whole_graphs(folder: Path) -> Iterator[Graph]:
    with suppress(DicoError):
        bundle = Bundle(folder)
        for graph in bundle.manifest.graphs:
            try:
                bundle.graph_path(graph)
                yield graph
            except DicoError as error:
                log.warning("%s. That graph will be written again.", error.cause)


def _begin(folder: Path) -> None:
    """Write all but the graphs, and keep those that are there and whole."""
    from dico_edge.calib.calibration import STARTER_CALIBRATION, Calibration

    shipped, graphs = _shipped_for(folder), list(_whole_graphs(folder))
    log.info("Building the %s model in %s, once.", shipped.manifest.name, folder)
    write_file(folder / TOKENIZER, shipped.tokenizer().definition.encode())
    arrays: dict[str, Any] = shipped.bundle_arrays()
    with new_file(folder / REFERENCES) as scratch, scratch.open("wb") as file:
        np.savez_compressed(file, **arrays)
    report = Calibration.load(STARTER_CALIBRATION).report if folder == starter_path() else shipped.manifest.int8_report
    replace(shipped.manifest, graphs=graphs, int8_report=report).write(folder)
