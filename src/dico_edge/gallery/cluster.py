"""Indexing on a Ray cluster. Workers scan; this process alone writes, so a retry can neither lose nor double."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch

from dico_edge.base.errors import DicoError, require
from dico_edge.footage.discovery import Found
from dico_edge.gallery.file_scan import FileScan, Job, advance
from dico_edge.gallery.indexing import Meter
from dico_edge.gallery.intake import Intake, Task
from dico_edge.gallery.records import Batch
from dico_edge.runtime.model import Model

log = logging.getLogger(__name__)
TRIES = 3  # For each batch: a file that kills every worker must not stop the run.
CPUS_A_WORKER = 4


class Worker:
    """One warm model, and the file that it is part of the way through."""

    def __init__(self, bundle: str, backend: str, precision: str, threads: int) -> None:
        os.environ["DICO_EDGE_THREADS"] = str(threads)
        self._choice = (bundle, backend, precision)
        self._model: Model | None = None
        self._scan: FileScan | None = None

    def next_batch(self, job: Job, carry_on: bool) -> tuple[Batch | str, float, dict]:
        """The batch, or why the file is unreadable; the share of it that is done; and what the model ran on."""
        self._model = self._model or Model(*self._choice)
        if not (carry_on and self._scan):
            self._scan = FileScan(self._model, job)
        scan = self._scan
        while True:
            for _, batch in advance(self._model, [scan]):
                if scan.ended:
                    scan.close()
                return batch or str(scan.failure), scan.share_done, self._model.used()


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
    local = {"include_dashboard": False, "_node_ip_address": "127.0.0.1", "object_store_memory": 256 << 20}
    try:
        # Even with reporting off, Ray's API server asks the clouds' metadata addresses where it is. Nothing here
        # needs that server, and no option leaves it out.
        with patch("ray._private.node.Node.start_api_server"):
            ray.init(address, logging_level=logging.ERROR, log_to_driver=False, **(local if address == "local" else {}))
    except (ConnectionError, ValueError) as error:
        raise DicoError(f"Cannot join the Ray cluster at {address}: {error}") from error
    try:
        yield ray
    finally:
        ray.shutdown()


def index_on_cluster(model: Model, intake: Intake, files: list[Found], address: str) -> dict:
    """Every machine must see the footage and the bundle at the same paths. Returns what the workers ran on."""
    meter = Meter(files)
    used: dict = {}
    tasks = meter.tasks(intake, files)
    with _connected(address) as ray:
        resources = ray.cluster_resources()
        cpus, gpus = int(resources.get("CPU", 1)), 0 if model.asked[0] == "cpu" else int(resources.get("GPU", 0))
        count = intake.options.jobs or gpus or max(1, cpus // CPUS_A_WORKER)
        threads = max(1, min(cpus // count, CPUS_A_WORKER))
        remote = ray.remote(num_cpus=min(threads, cpus / count), num_gpus=min(1, gpus / count))(Worker)
        running: dict[Any, tuple[Any, Task, int]] = {}

        def send(worker: Any, task: Task | None, tries: int = 0, *, carry_on: bool = False) -> None:
            if task:
                worker = worker or remote.remote(str(model.bundle.path), *model.asked, threads)
                running[worker.next_batch.remote(task.job, carry_on)] = worker, task, tries

        for _ in range(count):
            send(None, next(tasks, None))
        while running:
            (ready,), _ = ray.wait(list(running))
            worker, task, tries = running.pop(ready)
            try:
                batch, share, worker_used = ray.get(ready)
            except ray.exceptions.RayTaskError as error:
                raise DicoError(f"A Ray worker failed on {task.item.path}: {error.cause}") from error
            except ray.exceptions.RayError:
                ray.kill(worker)
                if tries + 1 < TRIES:
                    log.warning("A worker died on %s. Another carries on from the last commit.", task.item.path)
                    send(None, task, tries + 1)
                else:
                    intake.skip(task.item, f"{TRIES} workers died while reading it")
                    send(None, next(tasks, None))
                continue
            used |= worker_used
            if isinstance(batch, str):
                intake.skip(task.item, batch)
            else:
                intake.store(task, batch)
                meter.reached(task.item, share, batch.seconds)
            unfinished = isinstance(batch, Batch) and not batch.complete
            send(worker, task if unfinished else next(tasks, None), carry_on=unfinished)
    return used
