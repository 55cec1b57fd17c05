"""Compile one graph with OpenVINO: python openvino_compile.py GRAPH DEVICE SHAPES SETTINGS OUT

It is run as a process of its own, since the compiler can crash, and imports nothing of dico-edge, so as to start
quickly. SHAPES is JSON, with the least and the greatest length of each axis of each input. SETTINGS is JSON too.
"""

import json
import resource
import sys
from pathlib import Path


def main(graph: str, device: str, shapes: str, settings: str, out: str) -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    import openvino

    core, bounds = openvino.Core(), json.loads(shapes)
    model = core.read_model(graph)
    model.reshape({port.any_name: list(map(tuple, bounds[port.any_name])) for port in model.inputs})
    Path(out).write_bytes(core.compile_model(model, device, json.loads(settings)).export_model().getvalue())


if __name__ == "__main__":
    main(*sys.argv[1:])
