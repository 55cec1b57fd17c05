"""Taking the published weights out of an ONNX graph, and putting them back from a safetensors file."""

import hashlib
import json
from collections.abc import Iterator
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import safe_open
from typing_extensions import TypedDict

from dico_edge.calib.onnx_graph import Net

LEAST_BYTES = 1024  # A smaller weight stays in the graph.


class WeightOrigin(TypedDict):
    """Where one of a graph's weights lies in the published file."""

    tensor: str
    rows: list[int]  # The first, and the one after the last.
    transposed_blocks: int  # The rows are cut into this many blocks, and each is transposed. 0 leaves them as they are.
    shape: list[int]  # In the graph.


def _piece(tensor: np.ndarray, rows: list[int], blocks: int) -> np.ndarray:
    piece = tensor[rows[0] : rows[1]]
    return piece.reshape(blocks, -1, piece.shape[1]).swapaxes(1, 2) if blocks else piece


def _forms(name: str, tensor: np.ndarray, heads: set[int]) -> Iterator[tuple[list[int], int]]:
    """How tracing may hold a tensor. A linear layer's is transposed, and attention's joined q, k and v are parted."""
    count, is_joined = len(tensor), "in_proj" in name
    cuts = [0, count // 3, 2 * count // 3, count] if is_joined else [0, count]
    for first, last in combinations(cuts, 2):
        yield [first, last], 0
        for blocks in [1, *sorted(heads if is_joined else ())] if tensor.ndim == 2 else ():
            if (last - first) % blocks == 0:
                yield [first, last], blocks


def _digest(array: np.ndarray) -> bytes:
    return hashlib.sha256(np.ascontiguousarray(array).data).digest()


def strip_weights(source: Net, published: Path) -> tuple[Net, dict[str, WeightOrigin]]:
    """The graph without each large weight whose very bytes are in the file, and where those lie."""
    known: dict[bytes, tuple[str, list[int], int]] = {}
    heads = {len(value) for value in source.weights.values() if value.ndim == 3}  # Likely numbers of attention heads.
    file: Any
    with safe_open(published, "numpy") as file:
        for name in file.keys():  # noqa: SIM118 (it is no dict)
            if (tensor := file.get_tensor(name)).nbytes >= LEAST_BYTES:
                for rows, blocks in _forms(name, tensor, heads):
                    known.setdefault(_digest(_piece(tensor, rows, blocks)), (name, rows, blocks))
    net, origins = source.copy().prune(), {}
    for name, value in source.weights.items():
        if name in net.weights and value.nbytes >= LEAST_BYTES and (found := known.get(_digest(value))):
            origins[name] = WeightOrigin(
                tensor=found[0], rows=found[1], transposed_blocks=found[2], shape=list(value.shape)
            )
            del net.weights[name]
    return net, origins


def fill_weights(stripped: Net, origins: dict[str, WeightOrigin], published: Path) -> Net:
    """The weights are views of the mapped file, so they take no memory. The safetensors library would copy them."""
    net, file = stripped.copy(), np.asarray(np.memmap(published, np.uint8, "r"))
    start = 8 + int(file[:8].view("<u8")[0])  # The file begins with its header's length, and then the header.
    header, data = json.loads(file[8:start].tobytes()), file[start:]
    for name, origin in origins.items():
        entry = header[origin["tensor"]]
        tensor = data[slice(*entry["data_offsets"])].view("<f4").reshape(entry["shape"])
        net.weights[name] = _piece(tensor, origin["rows"], origin["transposed_blocks"]).reshape(origin["shape"])
    return net
