"""What a bundle says of itself. The stored types name every field of manifest.json."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from typing_extensions import NotRequired, TypedDict

from dico_edge.base.files import key_of, sha256, write_json

FORMAT = 2
MANIFEST, TOKENIZER, REFERENCES = "manifest.json", "tokenizer.json", "references.npz"


class StoredGraph(TypedDict):
    role: str
    precision: str
    target: str
    files: list[str]
    tolerance: float
    bytes: NotRequired[int]  # Not in the file: `info` adds it.


class StoredDetector(TypedDict):
    name: str
    person_class: int
    scoring: str
    fixed_size: list[int] | None
    confident: float
    plausible: float
    max_batch: int | None
    overlap: float | None


class StoredManifest(TypedDict):
    name: str
    fingerprint: str
    crop_size: list[int]
    text_length: int
    pad_id: int
    width: int
    slot_shape: list[int] | None
    grid: list[int] | None
    score_weights: list[float]
    strength: dict[str, list[float]]
    detector: StoredDetector | None
    graphs: list[StoredGraph]
    hashes: dict[str, str]
    int8_report: dict[str, Any] | None
    part_shape: list[int] | None


def _fields(value: object, stored_type: type) -> Any:
    return {name: getattr(value, name) for name in stored_type.__annotations__ if hasattr(value, name)}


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
    max_batch: int | None = None  # 1 for a graph that takes no batches. Since format 2, as is the next.
    overlap: float | None = None  # Where it answers many times for a person: the IoU past which two are one.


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
    strength: dict[str, list[float]]  # See scoring/thresholds.py, or with no part slots scoring/strength.py.
    detector: DetectorSpec | None
    graphs: list[Graph] = field(default_factory=list)
    hashes: dict[str, str] = field(default_factory=dict)
    int8_report: dict[str, Any] | None = None
    part_shape: list[int] | None = None  # The part slots with the body, and their width. Since format 2.

    def as_stored(self) -> StoredManifest:
        stored: StoredManifest = _fields(self, StoredManifest)
        stored["detector"] = _fields(self.detector, StoredDetector) if self.detector else None
        stored["graphs"] = [_fields(graph, StoredGraph) for graph in self.graphs]
        return stored

    @staticmethod
    def from_stored(content: dict[str, Any]) -> "Manifest":
        """A field that an earlier format lacks takes its default."""
        known = {name: content[name] for name in StoredManifest.__annotations__ if name in content}
        known["detector"] = content["detector"] and DetectorSpec(**content["detector"])
        known["graphs"] = [Graph(**graph) for graph in content["graphs"]]
        return Manifest(**known)

    def write(self, folder: Path) -> None:
        names = [TOKENIZER, REFERENCES, *(name for graph in self.graphs for name in graph.files)]
        self.hashes = {name: sha256(folder / name) for name in names}
        self.save(folder)

    def save(self, folder: Path) -> None:
        """With the hashes as they are, where `write` works them out from the files."""
        content = {"format": FORMAT, **self.as_stored()}
        write_json(folder / MANIFEST, content | {"checksum": key_of(content)})
