"""The TensorRT back end and its cache of checked engines."""

import hashlib
import logging
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from filelock import FileLock

from dico_edge.base.files import cache_dir, key_of, write_file
from dico_edge.runtime.backends.base import Backend, BackendError, OutOfMemory, Plan, Runner, lower_batch
from dico_edge.runtime.backends.device import Device, open_device
from dico_edge.runtime.backends.trt_build import Toolkit, installed_toolkit, load_toolkit
from dico_edge.runtime.backends.trt_runner import TrtRunner

log = logging.getLogger(__name__)
_DIGEST_BYTES = 32


class TrtBackend(Backend):
    name = target = "tensorrt"
    automatic = ("int8", "fp16", "fp32")

    def __init__(self, toolkit: Toolkit | None = None, new_device: Callable[[], Device] = open_device) -> None:
        module = installed_toolkit()
        if toolkit is None and module is None:
            raise BackendError("TensorRT is not installed. Install the `tensorrt` extra, or JetPack's on a Jetson")
        self._new_device = new_device
        self.device = new_device()
        self._toolkit = toolkit or load_toolkit(str(module))
        self.identity = f"{self._toolkit.version} on {self.device.name}"
        self.batches = {"image": 128, "text": 32, "detector": 4}

    def load(self, plan: Plan, check: Callable[[Runner], object]) -> Runner:
        while True:
            try:
                return self._load(plan, check)
            except OutOfMemory:
                plan = replace(plan, max_batch=lower_batch(plan.max_batch))

    def _load(self, plan: Plan, check: Callable[[Runner], object]) -> Runner:
        key = key_of(plan.key, self.identity, plan.shapes, plan.max_batch)
        path = cache_dir() / "engines" / f"{plan.path.stem}.{key}.engine"
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(path.with_suffix(".lock")):  # A second process waits, then finds the engine.
            if (engine := _read_engine(path)) is not None:
                try:
                    return TrtRunner(self._toolkit, self._new_device(), engine, plan)
                except OutOfMemory:
                    raise
                except BackendError as error:
                    log.warning("The cached engine %s is stale and will be rebuilt: %s", path.name, error)
            log.info("Building a TensorRT engine for %s. This takes minutes, once.", plan.path.name)
            with self.device.active():
                engine = self._toolkit.build(plan)
            runner = TrtRunner(self._toolkit, self._new_device(), engine, plan)
            try:
                check(runner)
                write_file(path, hashlib.sha256(engine).digest() + engine)
            except BaseException:
                runner.close()
                raise
            return runner


def _read_engine(path: Path) -> bytes | None:
    if not path.exists():
        return None
    with path.open("rb") as file:
        digest, engine = file.read(_DIGEST_BYTES), file.read()
    if hashlib.sha256(engine).digest() == digest:
        return engine
    log.warning("The cached engine %s is damaged and will be rebuilt.", path.name)
    return None
