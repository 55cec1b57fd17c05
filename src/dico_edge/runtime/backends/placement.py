"""Finding the operators that ONNX Runtime's CUDA provider silently leaves to the CPU, from a run's profile."""

from math import prod
from pathlib import Path

from dico_edge.base.files import read_json

# It works out shapes on the CPU by design. No shape has more numbers than this, and all data has.
_SHAPE_NUMBERS = 16


def operators_on_cpu(profile: Path) -> list[str]:
    found = set()
    for event in read_json(profile):
        facts = event.get("args", {})
        if facts.get("provider") != "CPUExecutionProvider":
            continue
        shapes = [shape for output in facts["output_type_shape"] for shape in output.values()]
        if any(prod(shape) > _SHAPE_NUMBERS for shape in shapes):
            found.add(facts["op_name"])
    return sorted(found)
