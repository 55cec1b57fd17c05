"""Indexing on a Ray cluster. Workers scan; this process alone writes, so a retry can neither lose nor double."""

import logging
import os
from collections.abc import Generator, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any
from unittest.mock import patch

from dico_edge.base.errors import DicoError, require
from dico_edge.footage.detect.full_frame import FullFramePlanner
from dico_edge.footage.detect.inference_worker import InferenceWorker
from dico_edge.footage.metadata.discovery import FoundFile
from dico_edge.gallery.records import Batch
from dico_edge.indexing.encoding import TrackGroup, make_batches
from dico_edge.indexing.faults import is_models_fault, store_or_skip
from dico_edge.indexing.file_scan import FileScan, Job
from dico_edge.indexing.intake import Intake, Task, unexpected
from dico_edge.indexing.pipelines import Meter
from dico_edge.runtime.model import GraphUse, Model
from dico_edge.runtime.selection import GPU_BACKENDS, Backends, ask_for_graphs

log = logging.getLogger(__name__)
TRIES = 3  # For each batch: a file that kills every worker must not stop the run.
CPUS_A_WORKER = 4
# Even with reporting off, the API server that this starts asks the clouds' metadata addresses where it is. Nothing
# here needs that server, and no option leaves it out.
API_SERVER_STARTER = "ray._private.node.Node.start_api_server"
_LOCAL = {"include_dashboard": False, "_node_ip_address": "127.0.0.1", "object_store_memory": 256 << 20}


@dataclass(frozen=True)
class WorkerStep:
    """A worker's answer."""

    batch: Batch | None
    failure: str | None  # Why the file is unreadable, when there is no batch.
    share_done: float
    used: dict[str, GraphUse]


@dataclass(frozen=True)
class _Assignment:
    worker: Any
    task: Task
    tries: int


class Worker:
    """One warm model, and the file that it is part of the way through."""

    def __init__(self, bundle: str, backend: str, precision: str, threads: int) -> None:
        os.environ["DICO_EDGE_THREADS"] = str(threads)
        self._bundle, self._backend, self._precision = bundle, backend, precision
        self._inference: InferenceWorker | None = None
        self._full_frames = FullFramePlanner()
        self._reading: tuple[FileScan, Generator[TrackGroup, None, None]] | None = None

    def next_step(self, job: Job, carry_on: bool) -> WorkerStep:
        inference = self._inference = self._inference or InferenceWorker(
            Model(self._bundle, self._backend, self._precision)
        )
        if not (carry_on and self._reading):
            scan = FileScan(inference, job, self._full_frames)
            self._reading = scan, scan.track_groups()
        scan, track_groups = self._reading
        try:
            track_group = next(track_groups, None)
            batch = make_batches(inference, [track_group])[0] if track_group else None
        except Exception as error:
            if is_models_fault(inference, error):
                raise
            batch, scan.failure = None, unexpected(error)
        if batch and not batch.complete:
            return WorkerStep(batch, None, scan.share_done, inference.model.used())
        track_groups.close()
        return WorkerStep(batch, scan.failure, 1.0, inference.model.used())


@contextmanager
def _without_api_server(version: str) -> Iterator[None]:
    with ExitStack() as stack:
        try:
            stack.enter_context(patch(API_SERVER_STARTER))
        except (AttributeError, ImportError) as error:
            raise DicoError(
                f"Ray {version} cannot be kept from contacting cloud metadata addresses, so it was not started",
                "Install a release that the `ray` extra allows, or join a running cluster with --ray ADDRESS.",
            ) from error
        yield


@contextmanager
def _connected(address: str) -> Iterator[Any]:
    require("ray", "ray")
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    if address == "local":
        os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"  # Despite its name, what keeps Ray on loopback.
    import ray

    if ray.is_initialized():
        yield ray
        return
    quiet = {"logging_level": logging.ERROR, "log_to_driver": False}
    try:
        if address == "local":
            with _without_api_server(ray.__version__):
                ray.init(address, **quiet, **_LOCAL)
        else:
            ray.init(address, **quiet)
    except (ConnectionError, ValueError) as error:
        raise DicoError(f"Cannot join the Ray cluster at {address}: {error}") from error
    try:
        yield ray
    finally:
        ray.shutdown()


def _write_starters_graphs(model: Model, *, for_gpus: bool) -> None:
    """A worker on another machine reads this one's cached starter, and cannot add graphs to it."""
    ask_for_graphs(model.bundle, next(iter(Backends(model.asked.backend))), model.asked.precision)
    for role in model.bundle.roles:
        model.bundle.ask_for(role, model.asked.precision, "tensorrt" if for_gpus else "cpu")
        if for_gpus:
            model.bundle.ask_for(role, "fp16", "any")  # Every GPU back end runs it.


def index_on_cluster(model: Model, intake: Intake, files: list[FoundFile], address: str) -> dict[str, GraphUse]:
    """Every machine must see the footage and the bundle at the same paths. Returns what the workers ran on."""
    meter = Meter(files)
    used: dict[str, GraphUse] = {}
    tasks = meter.tasks(intake, files)
    backend, precision = model.asked
    with _connected(address) as ray:
        resources = ray.cluster_resources()
        cpus = int(resources.get("CPU", 1))
        gpus = int(resources.get("GPU", 0)) if backend in ("auto", *GPU_BACKENDS) else 0
        _write_starters_graphs(model, for_gpus=gpus > 0)
        count = intake.options.jobs or gpus or max(1, cpus // CPUS_A_WORKER)
        threads = max(1, min(cpus // count, CPUS_A_WORKER))
        remote = ray.remote(num_cpus=min(threads, cpus / count), num_gpus=min(1, gpus / count))(Worker)
        running: dict[Any, _Assignment] = {}

        def send(worker: Any, task: Task | None, tries: int = 0, *, carry_on: bool = False) -> None:
            if task:
                worker = worker or remote.remote(str(model.bundle.path), backend, precision, threads)
                running[worker.next_step.remote(task.job, carry_on)] = _Assignment(worker, task, tries)

        for _ in range(count):
            send(None, next(tasks, None))
        while running:
            (ready,), _ = ray.wait(list(running))
            done = running.pop(ready)
            item = done.task.item
            try:
                step: WorkerStep = ray.get(ready)
            except ray.exceptions.RayTaskError as error:
                raise DicoError(f"A Ray worker failed on {item.path}: {error.cause}") from error
            except ray.exceptions.RayError:
                ray.kill(done.worker)
                if done.tries + 1 < TRIES:
                    log.warning("A worker died on %s. Another carries on from the last commit.", item.path)
                    send(None, done.task, done.tries + 1)
                else:
                    intake.skip(item, f"{TRIES} workers died while reading it")
                    send(None, next(tasks, None))
                continue
            used |= step.used
            goes_on = False
            if step.batch is None:
                intake.skip(item, str(step.failure))
            elif store_or_skip(intake, done.task, step.batch):
                meter.reached(item, step.share_done, step.batch.seconds)
                goes_on = not step.batch.complete
            if goes_on:
                send(done.worker, done.task, carry_on=True)
            else:
                send(done.worker, next(tasks, None))
    return used
