"""The bundle format: a manifest, a tokenizer, ONNX graphs and their reference answers."""

from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from dico_edge.base.errors import DicoError, check_format
from dico_edge.base.files import PathLike, key_of, read_json, remember, remembered, sha256, write_json
from dico_edge.runtime.tokenizer import Tokenizer

FORMAT = 1
MANIFEST, TOKENIZER, REFERENCES = "manifest.json", "tokenizer.json", "references.npz"
PRECISIONS = ("fp32", "fp16", "int8")


@dataclass(frozen=True)
class Graph:
    role: str  # image, text or detector
    precision: str
    target: str  # any, cpu or tensorrt: the two kinds of INT8 kernel need their own graphs.
    files: list[str]  # The ONNX file, then its weights when they lie beside it.
    tolerance: float  # The largest difference from the reference answers that a back end may show.


@dataclass(frozen=True)
class DetectorSpec:
    name: str
    person_class: int
    scoring: str  # softmax or sigmoid, applied inside the graph.
    fixed_size: list[int] | None  # Height and width; None when the graph takes any size.
    confident: float  # The score that starts a track.
    plausible: float  # The score that continues one.


@dataclass
class Manifest:
    name: str
    fingerprint: str  # Of the embedding space: equal fingerprints may share a gallery.
    crop_size: list[int]
    text_length: int
    pad_id: int
    width: int
    slot_shape: list[int] | None  # Slots, blocks and block width.
    grid: list[int] | None  # Rows and columns of the image tokens that slots attend to.
    score_weights: list[float]
    strength: dict[str, list[float]]  # For "text" and "picture" queries; see scoring/strength.py.
    detector: DetectorSpec | None
    graphs: list[Graph] = field(default_factory=list)
    hashes: dict[str, str] = field(default_factory=dict)
    int8_report: dict[str, Any] | None = None

    def write(self, folder: Path) -> None:
        names = [TOKENIZER, REFERENCES, *(name for graph in self.graphs for name in graph.files)]
        self.hashes = {name: sha256(folder / name) for name in names}
        content = {"format": FORMAT, **asdict(self)}
        write_json(folder / MANIFEST, content | {"checksum": key_of(content)})


class Bundle:
    def __init__(self, path: PathLike) -> None:
        self.path = Path(path).resolve()
        if not (self.path / MANIFEST).is_file():
            raise DicoError(f"{path} is not a bundle: it has no {MANIFEST}", "Make one with `dico-edge export`.")
        content = read_json(self.path / MANIFEST)
        check_format("bundle", path, content.get("format") if isinstance(content, dict) else None, FORMAT)
        if content.pop("checksum", None) != key_of(content):
            raise self._damaged(f"{MANIFEST} does not match its checksum")
        del content["format"]
        content["detector"] = content["detector"] and DetectorSpec(**content["detector"])
        content["graphs"] = [Graph(**graph) for graph in content["graphs"]]
        self.manifest = Manifest(**content)

    def _damaged(self, cause: str) -> DicoError:
        return DicoError(f"The bundle at {self.path} is damaged: {cause}", "Copy or export it again.")

    def file(self, name: str, *, trust_cache: bool = True) -> Path:
        """The path of a file whose hash is right. An untouched file is hashed once on each machine."""
        path, expected = self.path / name, self.manifest.hashes[name]
        if not path.is_file():
            raise self._damaged(f"{name} is missing")
        stat = path.stat()
        stamp = key_of("hash", path, expected, stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)
        if not (trust_cache and remembered(stamp)):
            if sha256(path) != expected:
                raise self._damaged(f"{name} does not match its hash")
            remember(stamp, True)
        return path

    def verify(self) -> None:
        for name in self.manifest.hashes:
            self.file(name, trust_cache=False)

    def graph_path(self, graph: Graph) -> Path:
        paths = [self.file(name) for name in graph.files]
        return paths[0]

    def graph_key(self, graph: Graph) -> str:
        return key_of(*(self.manifest.hashes[name] for name in graph.files))

    @property
    def roles(self) -> list[str]:
        return list(dict.fromkeys(graph.role for graph in self.manifest.graphs))

    def takes_any_size(self, role: str) -> bool:
        detector = self.manifest.detector
        return role == "detector" and detector is not None and not detector.fixed_size

    @cached_property
    def tokenizer(self) -> Tokenizer:
        return Tokenizer(self.file(TOKENIZER).read_text("utf-8"), self.manifest.text_length, self.manifest.pad_id)

    def arrays(self, prefix: str) -> dict[str, np.ndarray]:
        """The reference arrays under a prefix such as "image/in"."""
        with np.load(self.file(REFERENCES), allow_pickle=False) as archive:
            return {name.rpartition("/")[2]: archive[name] for name in archive if name.startswith(prefix + "/")}
