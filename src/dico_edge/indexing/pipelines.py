"""Indexing files on this machine, each through a pipeline of its own: decode, scan, encode and commit."""

import threading
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass

from dico_edge.base.progress import Progress
from dico_edge.base.text import clock
from dico_edge.footage.detect.full_frame import FullFramePlanner
from dico_edge.footage.detect.inference_worker import InferenceWorker
from dico_edge.footage.frames import Prefetcher
from dico_edge.footage.metadata.discovery import FoundFile
from dico_edge.gallery.records import Batch
from dico_edge.indexing.encoding import TrackGroup, make_batches
from dico_edge.indexing.faults import is_models_fault, store_or_skip
from dico_edge.indexing.file_scan import FileScan
from dico_edge.indexing.intake import Intake, Task, unexpected
from dico_edge.runtime.model import Model
from dico_edge.runtime.selection import CPU_BACKENDS

GPU_JOBS = 4  # Files read at once. Decoding one cannot keep a GPU busy.
CROP_JOBS = 32  # Ready-made crops read at once, so that they fill the encoder's batches.
TRACK_GROUPS_AHEAD = 1  # How far a file's scan may run ahead of its commits. More holds more crops in memory.
PROGRESS_SECONDS = 0.25


class Meter(Progress):
    """Progress through a list of files. Time left goes by their sizes, which are known without opening them."""

    def __init__(self, files: list[FoundFile]) -> None:
        super().__init__("Indexing", sum(item.size for item in files), "bytes")
        self._reached: dict[FoundFile, tuple[float, float]] = {}
        self._footage, self._files = 0.0, 0

    def tasks(self, intake: Intake, files: list[FoundFile]) -> Iterator[Task]:
        for item in files:
            if task := intake.admit(item):
                yield task
            else:
                self.total -= item.size

    def reached(self, item: FoundFile, share: float, seconds: float) -> None:
        share_before, seconds_before = self._reached.pop(item, (0.0, 0.0))
        if share < 1:
            self._reached[item] = share, seconds
        self._footage += seconds - seconds_before
        self._files += share >= 1
        self.title = f"Indexing {item.path.name}"
        self.advance((share - share_before) * item.size)

    def pace(self, elapsed: float) -> str:
        if self._footage > self._files:
            return f"{clock(self._footage)} of video, {self._footage / elapsed:.1f} times real time"
        return f"{self._files:,} files, {self._files / elapsed:.1f} a second"


@dataclass(frozen=True, eq=False)
class _Pipeline:
    task: Task
    scan: FileScan
    track_groups: Prefetcher[TrackGroup]

    def close(self) -> None:
        self.scan.stopped = True
        self.track_groups.close()


class FilePipelines:
    """The files that are being read at once.

    Each has a thread that decodes it and another that scans it. The caller's thread prepares crops and commits.
    """

    def __init__(self, inference: InferenceWorker, intake: Intake) -> None:
        self._inference, self._intake, self._full_frames = inference, intake, FullFramePlanner()
        self._offered = threading.Event()
        self.active: list[_Pipeline] = []
        sizes = [intake.options.detect_size, *(profile.options.detect_size for profile in intake.profiles)]
        inference.model.expect_pictures(max(sizes))  # Before anything loads the detector.

    def has_room(self) -> bool:
        options = self._intake.options
        if not self.active:
            return True
        if options.crops:
            return len(self.active) < (options.jobs or CROP_JOBS)
        on_cpu = self._inference.model.load("detector").backend.name in CPU_BACKENDS
        return len(self.active) < (options.jobs or (1 if on_cpu else GPU_JOBS))

    def add(self, task: Task) -> None:
        scan = FileScan(self._inference, task.job, self._full_frames)
        self.active.append(_Pipeline(task, scan, Prefetcher(scan.track_groups(), TRACK_GROUPS_AHEAD, self._offered)))

    def step(self, wait: float, meter: Meter | None = None) -> None:
        """Commit what the files have ready within `wait` seconds. A file's own fault only skips that file."""
        self._offered.clear()
        if not any(pipeline.track_groups.is_ready for pipeline in self.active):
            self._offered.wait(wait)
        ready = [pipeline for pipeline in self.active if pipeline.track_groups.is_ready]
        track_groups = {pipeline: track_group for pipeline in ready if (track_group := self._track_group(pipeline))}
        going_on = [pipeline for pipeline, batch in self._batches(track_groups).items() if self._store(pipeline, batch)]
        ended = [pipeline for pipeline in ready if pipeline not in going_on]
        if meter:
            for pipeline in self.active:
                meter.reached(
                    pipeline.task.item, 1.0 if pipeline in ended else pipeline.scan.share_done, pipeline.scan.seconds
                )
        for pipeline in ended:
            pipeline.close()
            self.active.remove(pipeline)
        self._intake.gallery.overview.set_partly_read(sum(pipeline.scan.share_done for pipeline in self.active))

    def _blame(self, pipeline: _Pipeline, error: Exception) -> None:
        if is_models_fault(self._inference, error):
            raise error
        self._intake.skip(pipeline.task.item, unexpected(error))

    def _track_group(self, pipeline: _Pipeline) -> TrackGroup | None:
        try:
            track_group = next(pipeline.track_groups, None)
        except Exception as error:
            self._blame(pipeline, error)
            return None
        if track_group is None:
            self._intake.skip(pipeline.task.item, str(pipeline.scan.failure))
        return track_group

    def _batches(self, track_groups: dict[_Pipeline, TrackGroup]) -> dict[_Pipeline, Batch]:
        try:
            return dict(zip(track_groups, make_batches(self._inference, list(track_groups.values())), strict=True))
        except Exception as error:
            if len(track_groups) == 1:
                self._blame(next(iter(track_groups)), error)
                return {}
        singly = (
            self._batches({pipeline: track_group}) for pipeline, track_group in track_groups.items()
        )  # To find whose fault it was.
        return {pipeline: batch for found in singly for pipeline, batch in found.items()}

    def _store(self, pipeline: _Pipeline, batch: Batch) -> bool:
        """Returns whether there is more to come."""
        return store_or_skip(self._intake, pipeline.task, batch) and not batch.complete

    def close(self) -> None:
        while self.active:
            self.active.pop().close()


def index_here(model: Model, intake: Intake, files: list[FoundFile]) -> None:
    meter = Meter(files)
    tasks = meter.tasks(intake, files)
    with closing(InferenceWorker(model)) as inference, closing(FilePipelines(inference, intake)) as pipelines:
        while True:
            while pipelines.has_room() and (task := next(tasks, None)):
                pipelines.add(task)
            if not pipelines.active:
                return
            pipelines.step(PROGRESS_SECONDS, meter)
