"""Choosing the back end and precision that run each graph."""

import logging
import platform
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace

from dico_edge.base.errors import DicoError, UsageError
from dico_edge.base.files import key_of, remember, remembered
from dico_edge.runtime import machine, reference
from dico_edge.runtime.backends import openvino_backend
from dico_edge.runtime.backends.base import Arrays, Backend, BackendError, NotInstalled, Plan, Refused, Runner, Shape
from dico_edge.runtime.backends.onnx_runtime import OrtBackend
from dico_edge.runtime.bundle import PRECISIONS, Bundle
from dico_edge.runtime.manifest import Graph
from dico_edge.runtime.reference import WORKING_SIDES

log = logging.getLogger(__name__)
GPU_BACKENDS = ("tensorrt", "cuda")  # For NVIDIA's, fastest first.
CPU_BACKENDS = ("cpu", "openvino")
BACKENDS = (*GPU_BACKENDS, "cpu", *openvino_backend.DEVICES)
DETECTOR_SIDES = (64, WORKING_SIDES[-1])  # The range of a detector's input, where the graph takes any size.
TIMED_BATCH = 32  # Past this, a larger batch no longer changes which precision wins.
LEAST_RIVAL_SPEEDUP = 1.05  # What OpenVINO must gain over ONNX Runtime. Less is within the timing's noise.
LEAST_RIVALLED_SECONDS = 0.01  # A graph that takes less for a row has too little to gain to be compiled again.


@dataclass(frozen=True)
class Loaded:
    runner: Runner
    backend: Backend
    graph: Graph
    side: int  # The working side that it was loaded for, which matters only to a detector.


def open_backend(name: str) -> Backend:
    if name == "tensorrt":
        from dico_edge.runtime.backends.trt_backend import TrtBackend

        return TrtBackend()
    if name in openvino_backend.DEVICES:
        return openvino_backend.OpenVinoBackend(name)
    return OrtBackend(name)


def _within(context: str, error: DicoError) -> BackendError:
    return BackendError(f"{context}: {error.cause.removesuffix('.')}.", error.remedy)


class Backends:
    """The back end that was asked for, or for `auto` all that work, fastest first.

    Each is opened only when iteration reaches it, since importing ONNX Runtime can crash a Jetson that never needs it.
    """

    def __init__(self, name: str) -> None:
        if name not in ("auto", *BACKENDS):
            raise UsageError(f"Unknown back end {name!r}. Choose auto, {', '.join(BACKENDS)}.")
        self._has_gpu = name == "auto" and machine.has_nvidia_gpu()
        if name == "auto":
            self._waiting = [*(GPU_BACKENDS if self._has_gpu else ()), "cpu"]
            self._waiting += ["openvino"] if openvino_backend.is_installed() else []
        else:
            self._waiting = [name]
        self._opened: list[Backend] = []
        self._absent: list[BackendError] = []
        self._open_next()

    def _open_next(self) -> bool:
        while self._waiting:
            name = self._waiting.pop(0)
            try:
                backend = open_backend(name)
            except BackendError as error:
                fault = _within(f"The {name} back end is unavailable", error)
                if isinstance(error, NotInstalled) and self._waiting:
                    self._absent.append(fault)
                    continue
                if not (self._waiting or self._opened):
                    self._explain_absent()
                    raise fault from error
                log.warning("%s", fault)
                continue
            if name in CPU_BACKENDS and self._has_gpu and self._absent and not self._opened:
                log.warning("This machine has an NVIDIA GPU, but the work will run on the CPU.")
                self._explain_absent()
            self._opened.append(backend)
            return True
        return False

    def _explain_absent(self) -> None:
        for fault in self._absent:
            log.warning("%s", fault)

    def __iter__(self) -> Iterator[Backend]:
        place = 0
        while place < len(self._opened) or self._open_next():
            yield self._opened[place]
            place += 1

    def rival_of(self, backend: Backend) -> Backend | None:
        """Another that runs on the same device, and so may be the faster: for `auto`, OpenVINO beside ONNX Runtime."""
        return next((each for each in self if each.name == "openvino"), None) if backend.name == "cpu" else None


def open_backends(name: str) -> list[Backend]:
    """All of them at once, to compare them."""
    return list(Backends(name))


def working_side(longest: int) -> int:
    """The working side that holds pictures whose longer side is `longest`."""
    return next((side for side in WORKING_SIDES if longest <= side), WORKING_SIDES[-1])


def plan_for(bundle: Bundle, graph: Graph, max_batch: int, side: int = WORKING_SIDES[0]) -> Plan:
    """`max_batch` is for the smallest working side. A larger side lowers it, so that memory stays the same."""
    examples = bundle.arrays(f"{graph.role}/in")
    shapes = {name: Shape.fixed(example.shape[1:]) for name, example in examples.items()}
    if bundle.takes_any_size(graph.role):
        least = DETECTOR_SIDES[0]
        shapes["pixels"] = Shape(least=(least, least, 3), usual=(side * 3 // 5, side, 3), most=(side, side, 3))
        max_batch = max(1, max_batch * WORKING_SIDES[0] ** 2 // side**2)
    if graph.role == "detector" and bundle.manifest.detector:
        max_batch = min(max_batch, bundle.manifest.detector.max_batch or max_batch)
    seldom_run = graph.role == "text" and graph.precision != "int8"
    needs_fp32 = graph.precision == "fp32" or graph.role == "detector"  # bfloat16 would move a box by pixels.
    return Plan(bundle.graph_path(graph), bundle.graph_key(graph), shapes, max_batch, seldom_run, needs_fp32)


def graphs_for(bundle: Bundle, role: str, backend: Backend) -> dict[str, Graph]:
    return bundle.graphs(role, backend.target)


def ask_for_graphs(bundle: Bundle, backend: Backend, precision: str = "auto", needed: str | None = None) -> None:
    """Have the cached starter write what a back end will run. For `auto` that is each of its precisions but FP32.

    Every role gets a graph at once, so that later starts need no weights. A precision that was named is written only
    for the role that is `needed`, and for those that have nothing else.
    """
    usual = [name for name in backend.automatic if name != "fp32"]
    for role in bundle.roles:
        if precision == "auto" or role == needed or not graphs_for(bundle, role, backend):
            for name in usual if precision == "auto" else [precision]:
                bundle.ask_for(role, name, backend.target)
            if not {precision, *backend.automatic} & set(graphs_for(bundle, role, backend)):
                bundle.ask_for(role, "fp32", backend.target)


def misfit(bundle: Bundle, backend: Backend) -> BackendError | None:
    """Why a bundle is not for this back end, if it is not."""
    if all(set(backend.automatic) & set(graphs_for(bundle, role, backend)) for role in bundle.roles):
        return None
    wanted = "--only fp16" if backend.name == "cuda" else f"--only int8 --for {backend.target}"
    cause = f"the bundle was not made for {backend.target}, and holds {_holdings(bundle)}"
    return BackendError(cause, f"Export one with {wanted}, or with neither --only nor --for.")


def _holdings(bundle: Bundle) -> str:
    graphs = [graph for graph in bundle.manifest.graphs if graph.role == "image"]
    kinds = [graph.precision + ("" if graph.target == "any" else f" for {graph.target}") for graph in graphs]
    return "only " + " and ".join(kinds)


def _fact_key(fact: str, bundle: Bundle, graph: Graph, backend: Backend, side: int) -> str:
    """Where something learned about one graph on one device is kept."""
    size = side if bundle.takes_any_size(graph.role) else None
    return key_of(fact, bundle.graph_key(graph), graph.tolerance, size, backend.identity, platform.machine())


def load_graph(
    bundle: Bundle, graph: Graph, backend: Backend, side: int = WORKING_SIDES[0], *, afresh: bool = False
) -> Loaded:
    """Load and check one graph. A refusal is remembered, so that no start repeats its build; a passing fault is not.

    Args:
        bundle: The bundle that holds the graph.
        graph: One of its graphs that the back end takes.
        backend: What runs it.
        side: One of `WORKING_SIDES`.
        afresh: Try again what was refused or did not fit before.
    """
    key = _fact_key("refused", bundle, graph, backend, side)
    if refusal := remembered(key):
        if not afresh:
            remedy = f"{refusal['remedy']} This was found earlier; `dico-edge doctor` tries it again."
            raise Refused(refusal["cause"], remedy.strip())
        remember(key, None)
    plan = replace(plan_for(bundle, graph, backend.batches[graph.role], side), afresh=afresh)
    try:
        runner = backend.load(plan, lambda runner: reference.check(runner, bundle, graph, side))
    except Refused as error:
        remember(key, {"cause": error.cause, "remedy": error.remedy})
        raise
    return Loaded(runner, backend, graph, side)


def seconds_per_run(runner: Runner, inputs: Arrays, budget: float = 0.5) -> float:
    """The best of at least two runs."""
    times: list[float] = []
    while len(times) < 2 or (sum(times) < budget and len(times) < 50):
        began = time.perf_counter()
        runner.run(inputs)
        times.append(time.perf_counter() - began)
    return min(times)


def choose(bundle: Bundle, role: str, backends: Backends, precision: str, side: int = WORKING_SIDES[0]) -> Loaded:
    """Load one role on the first back end that runs it correctly."""
    if precision not in ("auto", *PRECISIONS):
        raise UsageError(f"Unknown precision {precision!r}. Choose auto, {', '.join(PRECISIONS)}.")
    faults: list[BackendError] = []
    for backend in backends:
        if faults:
            log.warning("%s Trying %s.", faults[-1], backend.name)
        # A search waits for the text graph to load, and ONNX Runtime loads it in a fraction of OpenVINO's time.
        rival = None if role == "text" else backends.rival_of(backend)
        try:
            ask_for_graphs(bundle, backend, precision, role)
            if precision not in graphs_for(bundle, role, backend) and (fault := misfit(bundle, backend)):
                raise fault
            if precision == "auto":
                return _fastest(bundle, role, backend, rival, side)
            return _load_on_faster(bundle, _asked_for(bundle, role, backend, precision), backend, rival, side)
        except BackendError as error:
            faults.append(_within(f"The {role} graph cannot run on {backend.name} at precision {precision}", error))
    raise faults[-1]


def _asked_for(bundle: Bundle, role: str, backend: Backend, precision: str) -> Graph:
    graphs = graphs_for(bundle, role, backend)
    if precision in graphs:
        return graphs[precision]
    if precision in graphs_for(bundle, "image", backend):
        # INT8 means every graph that passed the gate. The others stay float, and the line that names them says so.
        return next(graphs[name] for name in backend.automatic if name in graphs)
    if precision != "int8":
        remedy = f"Leave --precision out, or export it with --only {precision} or with no --only."
        raise BackendError(f"the bundle holds {_holdings(bundle)}", remedy)
    if backend.name == "cuda":
        raise BackendError("ONNX Runtime's CUDA provider has no INT8 kernels for it", "Use tensorrt or cpu.")
    raise BackendError("the bundle has no INT8 graph", "Export it with --int8.")


def _fastest(bundle: Bundle, role: str, backend: Backend, rival: Backend | None, side: int) -> Loaded:
    """The fastest precision that passes its check."""
    graphs = graphs_for(bundle, role, backend)
    order = [name for name in backend.automatic if name in graphs and name != backend.last_resort]
    untried = [name for name in backend.automatic if name not in order]
    if len(order) > 1:
        seconds = {name: _seconds(bundle, graphs[name], backend, side) for name in order}
        timed = {name: value for name, value in seconds.items() if value is not None}
        order = sorted(timed, key=timed.__getitem__)
    for precision in order + untried:
        bundle.ask_for(role, precision, backend.target)
        if graph := graphs_for(bundle, role, backend).get(precision):
            with _refusal_as_warning(graph, backend):
                return _load_on_faster(bundle, graph, backend, rival, side)
    raise BackendError("no precision loaded and passed its reference check")


def _seconds(bundle: Bundle, graph: Graph, backend: Backend, side: int) -> float | None:
    """A graph's time for one row, measured once on each device. None when it does not load, and then not kept."""
    key = _fact_key("seconds", bundle, graph, backend, side)
    if (seconds := remembered(key)) is None:
        with _refusal_as_warning(graph, backend):
            loaded = load_graph(bundle, graph, backend, side)
            log.info("Timing the %s %s graph on this device, once.", graph.precision, graph.role)
            with closing(loaded.runner):
                remember(key, seconds := _seconds_per_row(bundle, loaded))
    return seconds


def _seconds_per_row(bundle: Bundle, loaded: Loaded) -> float:
    role = loaded.graph.role
    batch = 1 if role == "text" else min(loaded.runner.max_batch, TIMED_BATCH)
    inputs = reference.repeated(reference.cases(bundle, role, loaded.side)[-1].inputs, batch)
    return seconds_per_run(loaded.runner, inputs) / batch


def _load_on_faster(bundle: Bundle, graph: Graph, backend: Backend, rival: Backend | None, side: int) -> Loaded:
    """Load a graph on the back end, or on its rival if that is faster. They are timed once on each device."""
    if rival is None:
        return load_graph(bundle, graph, backend, side)
    key = key_of(_fact_key("faster", bundle, graph, backend, side), rival.identity, machine.cpu_features())
    if (winner := remembered(key)) == rival.name:
        with _refusal_as_warning(graph, rival):
            return load_graph(bundle, graph, rival, side)
    loaded = load_graph(bundle, graph, backend, side)
    if winner is None:
        with _refusal_as_warning(graph, rival):
            loaded = _race(bundle, loaded, rival)
        remember(key, loaded.backend.name)
    return loaded


def _race(bundle: Bundle, ours: Loaded, rival: Backend) -> Loaded:
    """The faster of the two, with the other closed. They take turns, since other work may slow either."""
    if (our_seconds := _seconds_per_row(bundle, ours)) < LEAST_RIVALLED_SECONDS:
        return ours
    graph = ours.graph
    log.info("Timing the %s %s graph on %s and %s, once.", graph.precision, graph.role, ours.backend.name, rival.name)
    theirs = load_graph(bundle, graph, rival, ours.side)
    their_seconds = _seconds_per_row(bundle, theirs)
    our_seconds = min(our_seconds, _seconds_per_row(bundle, ours))
    their_seconds = min(their_seconds, _seconds_per_row(bundle, theirs))
    winner, loser = (theirs, ours) if their_seconds * LEAST_RIVAL_SPEEDUP < our_seconds else (ours, theirs)
    loser.runner.close()
    return winner


@contextmanager
def _refusal_as_warning(graph: Graph, backend: Backend) -> Iterator[None]:
    try:
        yield
    except BackendError as error:
        log.warning("%s", _within(f"Refused the {graph.precision} {graph.role} graph on {backend.name}", error))
