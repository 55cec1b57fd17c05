"""What a bundle says of itself. The stored types name every field of manifest.json."""

import math
import reprlib
from dataclasses import MISSING, dataclass, field, fields, is_dataclass
from pathlib import Path
from types import UnionType
from typing import Any, get_args, get_origin

from typing_extensions import NotRequired, TypedDict

from dico_edge.base.errors import DicoError
from dico_edge.base.files import key_of, sha256, write_json
from dico_edge.scoring.calibration import STORED_PREFIX

FORMAT = 2
MANIFEST, TOKENIZER, REFERENCES = "manifest.json", "tokenizer.json", "references.npz"
ROLES = ("image", "text", "detector")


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
        """Read and check the file's content, less its checksum. A field that an earlier format lacks gets its default.

        Raises:
            InvalidManifest: A field is missing, unknown or of the wrong type.
        """
        _field(content, "graphs", list[Any])  # Its default is for a manifest that is being made.
        manifest = _read({name: value for name, value in content.items() if name != "format"}, Manifest, "")
        _check_consistency(manifest)
        if "format" in content:  # One that has not yet been written into a bundle has no format, and no hashes.
            for name in (TOKENIZER, REFERENCES):
                _field(manifest.hashes, name, str, "hashes.")
        if manifest.int8_report is not None:
            _check_int8_report(manifest.int8_report)
        return manifest

    def write(self, folder: Path) -> None:
        names = [TOKENIZER, REFERENCES, *(name for graph in self.graphs for name in graph.files)]
        self.hashes = {name: sha256(folder / name) for name in names}
        self.save(folder)

    def save(self, folder: Path) -> None:
        """With the hashes as they are, where `write` works them out from the files."""
        content = {"format": FORMAT, **self.as_stored()}
        write_json(folder / MANIFEST, content | {"checksum": key_of(content)})


class InvalidManifest(DicoError):
    """The manifest matches its checksum, but is not one that `export` would write."""

    def __init__(self, fault: str) -> None:
        super().__init__(f"{MANIFEST} {fault}", "Copy or export the bundle again.")


# Pydantic could do the type checks below, but importing it would slow the start of every search.
_TYPE_NAMES = {
    str: "text", int: "a whole number", float: "a number", bool: "true or false", list: "a list", dict: "an object",
}  # fmt: skip


def _read(value: Any, annotation: Any, where: str) -> Any:
    """Check a JSON value against a type annotation, and build its dataclasses. `where` is its path in the file."""
    if annotation is Any:
        return value
    if isinstance(annotation, UnionType):  # Each is some type or None.
        return None if value is None else _read(value, get_args(annotation)[0], where)
    expected = dict if is_dataclass(annotation) else get_origin(annotation) or annotation
    is_right = type(value) is expected or (expected is float and type(value) is int)
    if not is_right or (type(value) is float and not math.isfinite(value)):
        raise InvalidManifest(f"gives {where} as {reprlib.repr(value)}, where it must be {_TYPE_NAMES[expected]}")
    if is_dataclass(annotation):
        return _read_dataclass(value, annotation, f"{where}." if where else "")
    if expected is list:
        return [_read(item, get_args(annotation)[0], f"{where}[{place}]") for place, item in enumerate(value)]
    if expected is dict:
        return {key: _read(item, get_args(annotation)[1], f"{where}.{key}") for key, item in value.items()}
    return value


def _field(parent: dict[str, Any], name: str, annotation: Any, prefix: str = "") -> Any:
    if name not in parent:
        raise InvalidManifest(f"lacks the field {prefix}{name}")
    return _read(parent[name], annotation, prefix + name)


def _read_dataclass(value: dict[str, Any], kind: Any, prefix: str) -> Any:
    if unknown := sorted(value.keys() - {each.name for each in fields(kind)}):
        raise InvalidManifest(f"has the field {prefix}{unknown[0]}, which this release does not know")
    wanted = [each for each in fields(kind) if each.name in value or each.default is each.default_factory is MISSING]
    return kind(**{each.name: _field(value, each.name, each.type, prefix) for each in wanted})


def _check_consistency(manifest: Manifest) -> None:
    """What the annotations cannot say: the lengths of lists, and the fields that others call for."""
    has_parts, has_slots = manifest.part_shape is not None, manifest.slot_shape is not None
    lists: dict[str, tuple[Any, int]] = {
        "crop_size": (manifest.crop_size, 2),
        "slot_shape": (manifest.slot_shape, 3),
        "part_shape": (manifest.part_shape, 2),
        "grid": (manifest.grid or [] if has_parts or has_slots else None, 2),
        "detector.fixed_size": (manifest.detector and manifest.detector.fixed_size, 2),
    }
    strength = {"text": 3, "picture": 3}
    if manifest.part_shape:
        strength = {"parts": manifest.part_shape[0], "sentence": 1, "likeness": 2}
        lists["score_weights"] = manifest.score_weights, 4
    elif not has_parts and len(manifest.score_weights) < (3 if has_slots else 1):
        raise InvalidManifest("has too few score_weights")
    strength |= {name: 2 for name in manifest.strength if name.startswith(STORED_PREFIX)}
    for name, (values, length) in lists.items():
        _check_length(name, values, length)
    for name, length in strength.items():
        _check_length(f"strength.{name}", _field(manifest.strength, name, Any, "strength."), length)
    for place, graph in enumerate(manifest.graphs):
        if graph.role not in ROLES:
            raise InvalidManifest(f"gives graphs[{place}].role as {graph.role!r}, which is none of {', '.join(ROLES)}")
        if not graph.files:
            raise InvalidManifest(f"lists nothing in graphs[{place}].files")


def _check_length(name: str, values: list[Any] | None, length: int) -> None:
    if values is not None and len(values) != length:
        raise InvalidManifest(f"has {len(values)} values in {name}, where there must be {length}")


def _check_int8_report(report: dict[str, Any]) -> None:
    """The fields that `info` prints. The rest is a record of the INT8 gate, which no code reads."""

    def require(parent: dict[str, Any], where: str, **annotations: Any) -> None:
        for name, annotation in annotations.items():
            _field(parent, name, annotation, f"int8_report.{where}")

    tables = dict[str, dict[str, Any]]
    require(report, "", calibration_crops=int, gate_crops=int, gate_texts=int, captions=bool, warnings=list[str])
    require(report, "", precisions=tables, graphs=tables)
    figures = ["image_cosine", "text_cosine", "top10_agreement", *(("r1", "map") if report["captions"] else ())]
    for name, row in report["precisions"].items():
        require(row, f"precisions.{name}.", **dict.fromkeys(figures, Any))
    for role, graph in report["graphs"].items():
        where = f"graphs.{role}."
        require(graph, where, passed=bool)
        if not graph["passed"]:
            require(graph, where, fault=str)
            continue
        require(graph, where, layers=int, tries=list[dict[str, Any]])
        by_target = {"target": str, "kept": float} if "targets" in graph else {}
        if by_target:
            require(graph, where, targets=list[str], people=int)
        for place, attempt in enumerate(graph["tries"]):
            require(attempt, f"{where}tries[{place}].", float_layers=int, **by_target)
        tried = [attempt.get("target") for attempt in graph["tries"]]
        if any(target not in tried for target in graph.get("targets", [None])):
            raise InvalidManifest(f"lacks an entry in int8_report.{where}tries")
