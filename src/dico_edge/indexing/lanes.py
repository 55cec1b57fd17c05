"""Indexing files on this machine."""

from collections.abc import Iterator
from contextlib import closing

from dico_edge.base.progress import Progress
from dico_edge.base.text import clock
from dico_edge.footage.discovery import Found
from dico_edge.indexing.file_scan import FileScan, advance
from dico_edge.indexing.intake import Intake, Task
from dico_edge.runtime.model import Model

GPU_JOBS = 4  # Files decoded at once, whose frames share detector batches.
CROP_JOBS = 32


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
        share_before, seconds_before = self._reached.pop(item, (0.0, seconds))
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


class Lanes:
    """The files that are being read at once."""

    def __init__(self, model: Model, intake: Intake) -> None:
        self._model, self._intake = model, intake
        self.active: dict[FileScan, Task] = {}

    def has_room(self) -> bool:
        options = self._intake.options
        if not self.active:
            return True
        if options.crops:
            return len(self.active) < (options.jobs or CROP_JOBS)
        on_cpu = self._model.load("detector").backend.name == "cpu"
        return len(self.active) < (options.jobs or (1 if on_cpu else GPU_JOBS))

    def add(self, task: Task) -> None:
        self.active[FileScan(self._model, task.job)] = task

    def step(self, meter: Meter | None = None) -> list[int]:
        """Advance each file by a frame, and return the keys of any new sightings."""
        keys: list[int] = []
        for scan, batch in advance(self._model, list(self.active)):
            if batch:
                keys += self._intake.store(self.active[scan], batch)
            else:
                self._intake.skip(self.active[scan].item, str(scan.failure))
        for scan, task in list(self.active.items()):
            if meter:
                meter.reached(task.item, scan.share_done, scan.scanner.tally.time)
            if scan.ended:
                scan.close()
                del self.active[scan]
        return keys

    def close(self) -> None:
        while self.active:
            self.active.popitem()[0].close()


def index_here(model: Model, intake: Intake, files: list[Found]) -> None:
    meter = Meter(files)
    tasks = meter.tasks(intake, files)
    with closing(Lanes(model, intake)) as lanes:
        while True:
            while lanes.has_room() and (task := next(tasks, None)):
                lanes.add(task)
            if not lanes.active:
                return
            lanes.step(meter)
