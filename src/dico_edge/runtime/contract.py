"""What every back end must do with any bundle. The tests and scripts/gpu-check both run it."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from dico_edge.base.errors import DicoError
from dico_edge.runtime import reference
from dico_edge.runtime.model import Model
from dico_edge.runtime.selection import DETECTOR_SIDES


def expect(holds: object, otherwise: str) -> None:
    if not holds:
        raise DicoError(otherwise)


def answers_match_the_references(model: Model) -> None:
    for role in model.bundle.roles:
        loaded = model.load(role)
        reference.check(loaded.runner, model.bundle, loaded.graph, loaded.side)


def what_was_asked_for_runs_it(model: Model) -> None:
    precision = model.load("image").graph.precision
    expect(precision == model.asked.precision, f"the image graph ran in {precision}")
    for role in model.bundle.roles:
        loaded = model.load(role)
        expect(loaded.backend.name == model.asked.backend, f"the {role} graph ran on {loaded.backend.name}")
        expect(not loaded.runner.on_cpu, f"the {role} graph left {', '.join(loaded.runner.on_cpu)} to the CPU")


def batch_size_and_order_change_nothing(model: Model) -> None:
    for role in model.bundle.roles:
        loaded = model.load(role)
        inputs, expected = model.bundle.arrays(f"{role}/in"), model.bundle.arrays(f"{role}/out")
        backwards = np.arange(loaded.runner.max_batch + 3)[::-1]
        found = loaded.runner.run(reference.rows(inputs, backwards))
        where = f"on {len(backwards)} rows of {role}"
        reference.compare(found, reference.rows(expected, backwards), loaded.graph.tolerance, where)
        for name, value in expected.items():
            expect(found[name].dtype == value.dtype, f"{role}'s {name} is {found[name].dtype}, not {value.dtype}")


def threads_change_nothing(model: Model) -> None:
    """Its single rows also make TensorRT replay a CUDA graph, with new inputs each time."""
    order = np.arange(8)
    for role in model.bundle.roles:
        loaded = model.load(role)
        inputs, expected = model.bundle.arrays(f"{role}/in"), model.bundle.arrays(f"{role}/out")
        with ThreadPoolExecutor(4) as pool:
            singly = list(pool.map(loaded.runner.run, [reference.rows(inputs, row) for row in order[:, None]]))
        found = {name: np.concatenate([each[name] for each in singly]) for name in expected}
        reference.compare(found, reference.rows(expected, order), loaded.graph.tolerance, f"on {role} from 4 threads")


def the_detector_takes_any_size(model: Model) -> None:
    if not model.bundle.takes_any_size("detector"):
        return
    frames, expected = model.bundle.arrays("detector/in")["pixels"], model.bundle.arrays("detector/out")
    least, most = DETECTOR_SIDES
    for height, width in ((least, least), (360, 640), (640, 360), (most, most)):
        rows, columns = np.arange(height) % frames.shape[1], np.arange(width) % frames.shape[2]
        _, boxes = model.detect(frames[:1, rows][:, :, columns])
        expect(boxes.shape[1:] == expected["boxes"].shape[1:], f"at {height}x{width} its boxes are {boxes.shape}")
        scores, boxes = model.detect(frames)
        limit = model.load("detector").graph.tolerance
        reference.compare({"scores": scores, "boxes": boxes}, expected, limit, f"after a picture of {height}x{width}")


# Each takes a model that was asked for one back end and one precision, and raises DicoError when it is broken.
CLAUSES: tuple[Callable[[Model], None], ...] = (
    answers_match_the_references,
    what_was_asked_for_runs_it,
    batch_size_and_order_change_nothing,
    threads_change_nothing,
    the_detector_takes_any_size,
)
