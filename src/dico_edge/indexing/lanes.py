"""Indexing files on this machine."""

import threading
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass

from dico_edge.base.progress import Progress
from dico_edge.base.text import clock
from dico_edge.footage.discovery import Found
from dico_edge.footage.frames import Prefetched
from dico_edge.footage.launching import Launcher
from dico_edge.footage.survey import Surveys
from dico_edge.indexing.encoding import Harvest, make_batches
from dico_edge.indexing.file_scan import FileScan
from dico_edge.indexing.intake import Intake, Task
from dico_edge.runtime.model import Model

GPU_JOBS = 4  # Files read at once. Decoding one cannot keep a GPU busy.
CROP_JOBS = 32
HARVESTS_AHEAD = 1
PROGRESS_SECONDS = 0.25


class Meter(Progress):
    """Progress through a list of files. Time left goes by their sizes, which are known without opening them."""

    def __init__(self, files: list[Found]) -> None:
        super().__init__("Indexing", sum(item.size for item in files), "bytes")
        self._reached: dict[Found, tuple[float, float]] = {}
        self._footage, self._files = 0.0, 0

    def tasks(self, intake: Intake, files: list[Found]) -> Iterator[Task]:
        for item in files:
            if task := intake.admit(item):
                yield task
            else:
                self.total -= item.size

    def reached(self, item: Found, share: float, seconds: float) -> None:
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
class _Lane:
    task: Task
    scan: FileScan
    harvests: Prefetched[Harvest]

    def close(self) -> None:
        self.scan.stopped = True
        self.harvests.close()


class Lanes:
    """The files that are being read at once.

    Each has a thread that decodes it and another that scans it. The caller's thread prepares crops and commits.
    """

    def __init__(self, launcher: Launcher, intake: Intake) -> None:
        self._launcher, self._intake, self._surveys = launcher, intake, Surveys()
        self._offered = threading.Event()
        self.active: list[_Lane] = []

    def has_room(self) -> bool:
        options = self._intake.options
        if not self.active:
            return True
        if options.crops:
            return len(self.active) < (options.jobs or CROP_JOBS)
        on_cpu = self._launcher.model.load("detector").backend.name == "cpu"
        return len(self.active) < (options.jobs or (1 if on_cpu else GPU_JOBS))

    def add(self, task: Task) -> None:
        scan = FileScan(self._launcher, task.job, self._surveys)
        self.active.append(_Lane(task, scan, Prefetched(scan.harvests(), HARVESTS_AHEAD, self._offered)))

    def step(self, wait: float, meter: Meter | None = None) -> list[int]:
        """Commit what the files have ready within `wait` seconds, and return the keys of any new sightings."""
        self._offered.clear()
        if not any(lane.harvests.is_ready for lane in self.active):
            self._offered.wait(wait)
        ready = {lane: next(lane.harvests, None) for lane in self.active if lane.harvests.is_ready}
        batches = iter(make_batches(self._launcher, [harvest for harvest in ready.values() if harvest]))
        keys: list[int] = []
        for lane, harvest in ready.items():
            if harvest:
                keys += self._intake.store(lane.task, next(batches))
            else:
                self._intake.skip(lane.task.item, str(lane.scan.failure))
        ended = [lane for lane, harvest in ready.items() if not harvest or harvest.batch.complete]
        if meter:
            for lane in self.active:
                meter.reached(lane.task.item, 1.0 if lane in ended else lane.scan.share_done, lane.scan.seconds)
        for lane in ended:
            lane.close()
            self.active.remove(lane)
        return keys

    def close(self) -> None:
        while self.active:
            self.active.pop().close()


def index_here(model: Model, intake: Intake, files: list[Found]) -> None:
    meter = Meter(files)
    tasks = meter.tasks(intake, files)
    with closing(Launcher(model)) as launcher, closing(Lanes(launcher, intake)) as lanes:
        while True:
            while lanes.has_room() and (task := next(tasks, None)):
                lanes.add(task)
            if not lanes.active:
                return
            lanes.step(PROGRESS_SECONDS, meter)
