"""The TensorRT back end and its cache of checked engines."""

import logging
from collections.abc import Callable
from dataclasses import replace

from filelock import FileLock

from dico_edge.base.files import key_of, remember, remembered
from dico_edge.runtime.backends.base import (
    Backend,
    BackendError,
    NotInstalled,
    OutOfMemory,
    Plan,
    Refused,
    Runner,
    lower_batch,
)
from dico_edge.runtime.backends.device import open_device
from dico_edge.runtime.backends.engine_cache import engine_path, read_engine, write_engine
from dico_edge.runtime.backends.trt_build import NoTacticFits, installed_toolkit, load_toolkit
from dico_edge.runtime.backends.trt_runner import TrtRunner

log = logging.getLogger(__name__)
# An engine reserves memory for its largest batch, and three are loaded at once. Larger batches are a little faster.
BATCHES = {"image": 128, "text": 32, "detector": 16}
SMALL_BATCHES = {"image": 32, "text": 8, "detector": 4}
SMALL_MEMORY = 12 << 30  # Under this a device takes the small batches.
WORKSPACE_SHARE = 8  # An engine's scratch memory is at most this part of the device's. Less rules out some tactics.


class TrtBackend(Backend):
    name = target = "tensorrt"
    automatic = ("int8", "fp16", "fp32")
    last_resort = "fp32"
    compiles = True

    def __init__(self) -> None:
        module = installed_toolkit()
        if module is None:
            remedy = "Install the tensorrt-cu12 or tensorrt-cu13 extra, or JetPack's own on a Jetson."
            raise NotInstalled("TensorRT is not installed", remedy)
        self.device = open_device()
        self._toolkit = toolkit = load_toolkit(module)
        with self.device.active():
            toolkit.start(toolkit.trt.Runtime, "runtime")  # A driver that is too old shows here.
        # Cached engines, refusals and timings are keyed by this, so none that was made with TF32 is used.
        self.identity = f"{toolkit.version} without TF32 on {self.device.name}"
        self.batches = dict(SMALL_BATCHES if self.device.total_memory < SMALL_MEMORY else BATCHES)

    def load(self, plan: Plan, check: Callable[[Runner], object]) -> Runner:
        """Load the engine for the largest batch that fits, halving from the plan's."""
        was_full = key_of("out of memory at batch 1", plan.key, self.identity, plan.shapes)
        try:
            if remembered(was_full):  # One build shows whether the memory is still taken, where halving takes several.
                self._load(replace(plan, max_batch=1), check).close()
            elif not plan.afresh:
                plan = self._as_cached(plan)
            runner = self._load_halving(plan, check)
        except NoTacticFits as error:
            raise Refused(f"even at batch 1, {error.cause}") from error
        except OutOfMemory as error:  # Another program may hold the memory, so the graph is not refused for good.
            remember(was_full, True)
            remedy = "Stop other GPU programs, or use --backend cpu."
            raise BackendError(f"even at batch 1, {error.cause}", remedy) from error
        if remembered(was_full):
            remember(was_full, None)
        return runner

    def _load_halving(self, plan: Plan, check: Callable[[Runner], object]) -> Runner:
        while plan.max_batch > 1:
            try:
                return self._load(plan, check)
            except NoTacticFits as error:
                log.warning("At batch %d, %s. Trying half of that.", plan.max_batch, error.cause.removesuffix("."))
                plan = replace(plan, max_batch=plan.max_batch // 2)
            except OutOfMemory:
                plan = replace(plan, max_batch=lower_batch(plan.max_batch))
        return self._load(plan, check)

    def _as_cached(self, plan: Plan) -> Plan:
        """The plan at the largest batch that has an engine already, since the larger ones did not fit."""
        smaller = plan
        while smaller.max_batch:
            if engine_path(smaller, self.identity).exists():
                return smaller
            smaller = replace(smaller, max_batch=smaller.max_batch // 2)
        return plan

    def _load(self, plan: Plan, check: Callable[[Runner], object]) -> Runner:
        path = engine_path(plan, self.identity)
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(path.with_suffix(".lock")):  # A second process waits, then finds the engine.
            if (engine := read_engine(path)) is not None:
                try:
                    return TrtRunner(self._toolkit, open_device(), engine, plan)
                except OutOfMemory:
                    raise
                except BackendError as error:
                    log.warning("The cached engine %s is stale and will be rebuilt: %s", path.name, error)
            log.info("Building a TensorRT engine for %s. This takes minutes, once.", plan.path.name)
            with self.device.active():
                engine = self._toolkit.build(plan, workspace=self.device.total_memory // WORKSPACE_SHARE)
            runner = TrtRunner(self._toolkit, open_device(), engine, plan)
            try:
                check(runner)
                write_engine(path, engine)
            except BaseException:
                runner.close()
                raise
            return runner
