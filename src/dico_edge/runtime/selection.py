"""Choosing the back end and precision that run each graph."""

import logging
import time
from dataclasses import dataclass

from dico_edge.base.errors import DicoError, UsageError
from dico_edge.base.files import key_of, remember, remembered
from dico_edge.runtime import reference
from dico_edge.runtime.backends.base import Arrays, Backend, BackendError, Plan, Runner, Shape
from dico_edge.runtime.backends.onnx_runtime import OrtBackend
from dico_edge.runtime.bundle import PRECISIONS, Bundle
from dico_edge.runtime.manifest import Graph

log = logging.getLogger(__name__)
BACKENDS = ("tensorrt", "cuda", "cpu")  # Fastest first.
DETECTOR_SIDES = (64, 1280)  # The range of a detector's input, where the graph takes any size.


@dataclass(frozen=True)
class Loaded:
    runner: Runner
    backend: Backend
    graph: Graph


def open_backend(name: str) -> Backend:
    if name == "tensorrt":
        from dico_edge.runtime.backends.trt_backend import TrtBackend

        return TrtBackend()
    return OrtBackend(name)


def open_backends(name: str) -> list[Backend]:
    """The back end that was asked for, or for `auto` all that are present."""
    if name not in ("auto", *BACKENDS):
        raise UsageError(f"Unknown back end {name!r}. Choose auto, {', '.join(BACKENDS)}.")
    present, faults = [], []
    for candidate in BACKENDS if name == "auto" else (name,):
        try:
            present.append(open_backend(candidate))
        except BackendError as error:
            faults.append(f"The {candidate} back end is unavailable: {error}.")
    if not present:
        raise BackendError(faults[-1])
    return present


def plan_for(bundle: Bundle, graph: Graph, max_batch: int) -> Plan:
    shapes = {}
    for name, example in bundle.arrays(f"{graph.role}/in").items():
        shapes[name] = Shape(*[example.shape[1:]] * 3)
    detector = bundle.manifest.detector
    if graph.role == "detector" and detector and not detector.fixed_size:
        least, most = DETECTOR_SIDES
        shapes["pixels"] = Shape((least, least, 3), (384, 640, 3), (most, most, 3))
    seldom_run = graph.role == "text" and graph.precision != "int8"
    return Plan(bundle.graph_path(graph), bundle.graph_key(graph), shapes, max_batch, seldom_run)


def graphs_for(bundle: Bundle, role: str, backend: Backend) -> dict[str, Graph]:
    return {
        graph.precision: graph
        for graph in bundle.manifest.graphs
        if graph.role == role and graph.target in ("any", backend.target)
    }


def load_graph(bundle: Bundle, graph: Graph, backend: Backend) -> Loaded:
    plan = plan_for(bundle, graph, backend.batches[graph.role])
    return Loaded(backend.load(plan, lambda runner: reference.check(runner, bundle, graph)), backend, graph)


def seconds_per_run(runner: Runner, inputs: Arrays, budget: float = 0.5) -> float:
    """The best of at least two runs."""
    times: list[float] = []
    while len(times) < 2 or (sum(times) < budget and len(times) < 50):
        began = time.perf_counter()
        runner.run(inputs)
        times.append(time.perf_counter() - began)
    return min(times)


def choose(bundle: Bundle, role: str, backends: list[Backend], precision: str) -> Loaded:
    """Load one role on the first back end that runs it correctly."""
    if precision not in ("auto", *PRECISIONS):
        raise UsageError(f"Unknown precision {precision!r}. Choose auto, {', '.join(PRECISIONS)}.")
    faults: list[str] = []
    for backend in backends:
        if faults:
            log.warning("%s Trying %s.", faults[-1], backend.name)
        graphs = graphs_for(bundle, role, backend)
        try:
            if precision == "auto":
                return _fastest(bundle, [graphs[name] for name in backend.automatic if name in graphs], backend)
            return load_graph(bundle, _asked_for(bundle, role, backend, precision), backend)
        except (BackendError, reference.WrongAnswers) as error:
            faults.append(f"The {role} graph cannot run on {backend.name} at precision {precision}: {error}.")
    raise DicoError(faults[-1])


def _asked_for(bundle: Bundle, role: str, backend: Backend, precision: str) -> Graph:
    graphs = graphs_for(bundle, role, backend)
    if precision in graphs:
        return graphs[precision]
    if precision in graphs_for(bundle, "image", backend):
        # INT8 means every graph that passed the gate. The others stay float, and the line that names them says so.
        return next(graphs[name] for name in backend.automatic if name in graphs)
    if backend.name == "cuda":
        raise BackendError("ONNX Runtime's CUDA provider has no INT8 kernels for it. Use tensorrt or cpu")
    raise BackendError("the bundle has no INT8 graph. Export it with --int8")


def _fastest(bundle: Bundle, graphs: list[Graph], backend: Backend) -> Loaded:
    """Time each precision that passes its check, once for each device."""
    key = key_of("fastest", backend.identity, [bundle.graph_key(graph) for graph in graphs])
    order = remembered(key)
    if order is None and len(graphs) > 1:
        log.info("Timing the %s graph's precisions on this device, once.", graphs[0].role)
        seconds = {}
        for graph in graphs:
            if loaded := _try(bundle, graph, backend):
                batch = 1 if graph.role == "text" else min(loaded.runner.max_batch, 32)
                inputs = reference.repeated(bundle.arrays(f"{graph.role}/in"), batch)
                seconds[graph.precision] = seconds_per_run(loaded.runner, inputs) / batch
                loaded.runner.close()
        order = sorted(seconds, key=seconds.__getitem__)
        if order:
            remember(key, order)
    by_precision = {graph.precision: graph for graph in graphs}
    for precision in by_precision if order is None else order:
        if loaded := _try(bundle, by_precision[precision], backend):
            return loaded
    raise BackendError("no precision loaded and passed its reference check")


def _try(bundle: Bundle, graph: Graph, backend: Backend) -> Loaded | None:
    try:
        return load_graph(bundle, graph, backend)
    except (BackendError, reference.WrongAnswers) as error:
        log.warning("Refused the %s %s graph on %s: %s.", graph.precision, graph.role, backend.name, error)
        return None
