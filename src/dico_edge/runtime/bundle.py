"""The bundle format: a manifest, a tokenizer, ONNX graphs and their reference answers."""

import re
from collections.abc import Callable
from functools import cached_property
from pathlib import Path

import numpy as np

from dico_edge.base.errors import DicoError, check_format
from dico_edge.base.files import PathLike, key_of, read_json, remember, remembered, sha256, stamp_of
from dico_edge.runtime.manifest import FORMAT, MANIFEST, REFERENCES, ROLES, TOKENIZER, Graph, InvalidManifest, Manifest
from dico_edge.runtime.tokenizer import Tokenizer

PRECISIONS = ("fp32", "fp16", "int8")
# Making graphs is the work of a higher layer, which lists here the functions that `Bundle.ask_for` calls.
GRAPH_WRITERS: list[Callable[["Bundle", str, str, str], None]] = []


def damaged(bundle: object, cause: str) -> DicoError:
    return DicoError(f"The bundle at {bundle} is damaged: {cause}", "Copy or export it again.")


class Bundle:
    def __init__(self, path: PathLike, *, origin: object = None) -> None:
        """`origin` is what errors name, where the folder is only a copy."""
        self.path = Path(path).resolve()
        self._origin = origin or self.path
        if not (self.path / MANIFEST).is_file():
            remedy = "Make one with `dico-edge export`."
            if not self.path.exists() and len(Path(path).parts) == 2 and not Path(path).parent.exists():
                remedy += f" For a Hugging Face repository, write hf:{path}"
            elif self.path.is_file():
                remedy += " An archive's name must end in .zip, .tar, .tar.gz or .tgz."
            raise DicoError(f"{path} is not a bundle: it has no {MANIFEST}", remedy)
        try:
            content = read_json(self.path / MANIFEST)
        except DicoError as error:
            raise self._damaged(f"{MANIFEST} is not JSON") from error
        check_format("bundle", origin or path, content.get("format") if isinstance(content, dict) else None, FORMAT)
        if content.pop("checksum", None) != key_of(content):
            raise self._damaged(f"{MANIFEST} does not match its checksum")
        self.format: int = content["format"]
        try:
            self.manifest = Manifest.from_stored(content)
        except InvalidManifest as error:
            raise self._damaged(error.cause) from error
        for name in {*self.manifest.hashes, *(name for graph in self.manifest.graphs for name in graph.files)}:
            if name not in self.manifest.hashes or not re.fullmatch(r"\w[\w.-]*", name):
                raise self._damaged(f"{MANIFEST} lists {name}, which has no hash or is not in its folder")

    def _damaged(self, cause: str) -> DicoError:
        return damaged(self._origin, cause)

    def file(self, name: str, *, trust_cache: bool = True) -> Path:
        """The path of a file whose hash is right. An untouched file is hashed once on each machine."""
        path, expected = self.path / name, self.manifest.hashes[name]
        if not path.is_file():
            raise self._damaged(f"{name} is missing")
        stamp = key_of("hash", path, expected, *stamp_of(path))
        if not (trust_cache and remembered(stamp)):
            if sha256(path) != expected:
                raise self._damaged(f"{name} does not match its hash")
            remember(stamp, True)
        return path

    def verify(self, *, trust_cache: bool = False) -> None:
        for name in self.manifest.hashes:
            self.file(name, trust_cache=trust_cache)

    def graph_path(self, graph: Graph) -> Path:
        paths = [self.file(name) for name in graph.files]
        return paths[0]

    def graph_key(self, graph: Graph) -> str:
        return key_of(*(self.manifest.hashes[name] for name in graph.files))

    @property
    def roles(self) -> list[str]:
        return [role for role in ROLES if role != "detector" or self.manifest.detector]

    def graphs(self, role: str, target: str) -> dict[str, Graph]:
        """By precision, the graphs of one role that a target can run."""
        graphs = [graph for graph in self.manifest.graphs if graph.role == role]
        return {graph.precision: graph for graph in graphs if graph.target in ("any", target)}

    def ask_for(self, role: str, precision: str, target: str) -> None:
        """Have a missing graph written. Only the starter in the cache can gain one; any other bundle stays as it is."""
        if precision not in self.graphs(role, target):
            for write in GRAPH_WRITERS:
                write(self, role, precision, target)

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
