"""Redacted clips that are kept for a while, so that an export holds the very bytes that the operator has watched."""

import secrets
import shutil
import tempfile
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path

from dico_edge.base.files import key_of, scratch_folder
from dico_edge.gallery.operator.blur_areas import BlurArea
from dico_edge.gallery.store import Gallery
from dico_edge.reports.casebook import Kept
from dico_edge.reports.exhibits import Exhibit, OnProgress, exhibit_of
from dico_edge.reports.jobs.tasks import BackgroundTask, TaskFailed, TaskStopped
from dico_edge.reports.redaction.redactor import RedactionMemory, Redactor
from dico_edge.runtime.model import Model

_WAIT_SECONDS = 0.1  # How often an export that waits for a preview reports progress, and so how soon it can stop.


def content_key(kept: Kept, areas: Sequence[BlurArea]) -> str:
    """Changes whenever a sighting's redacted pictures would. A live sighting's path grows, and its clip comes later."""
    seen = kept.entry.sighting
    live_clip = kept.gallery.clips.span(seen.id) if seen.source.kind == "stream" else None
    return key_of(seen.id, seen.path, seen.view, live_clip, [area.id for area in areas])


@dataclass(eq=False, kw_only=True)
class PreviewTask(BackgroundTask):
    case: str
    kept: Kept
    areas: Sequence[BlurArea]
    key: str
    id: str = field(default_factory=lambda: secrets.token_hex(8))
    exhibit: Exhibit | None = None  # Once it is done.
    ended: threading.Event = field(default_factory=threading.Event)

    @property
    def is_worth_keeping(self) -> bool:
        """One that failed, or found no footage, is made again when it is next asked for."""
        return self.is_active or (self.exhibit is not None and not self.exhibit.lacks_its_clip)


class Previews:
    """Makes redacted exhibits one at a time, on a thread of its own. Safe to share between threads."""

    def __init__(self, galleries: Sequence[Gallery], borrow_model: Callable[[], AbstractContextManager[Model]]) -> None:
        self._galleries, self._borrow_model = galleries, borrow_model
        self._memory = RedactionMemory()
        self._tasks: dict[tuple[str, str], PreviewTask] = {}  # By case and sighting.
        self._waiting: list[PreviewTask] = []
        self._running: PreviewTask | None = None
        self._folder: Path | None = None  # It exists only while there are previews.
        self._remove_folder = ExitStack()
        self._lock = threading.RLock()
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="previewer")

    def all(self) -> list[PreviewTask]:
        with self._lock:
            return list(self._tasks.values())

    def find(self, case: str, kept: Kept, areas: Sequence[BlurArea]) -> PreviewTask | None:
        task = self._tasks.get((case, kept.entry.sighting.id))
        return task if task and task.key == content_key(kept, areas) and not task.has_expired else None

    def _start(self, case: str, kept: Kept, areas: Sequence[BlurArea]) -> PreviewTask:
        """Begin a preview, unless the same one is there already."""
        with self._lock:
            task = self.find(case, kept, areas)
            if task is None or not task.is_worth_keeping:
                older = self._tasks.get(place := (case, kept.entry.sighting.id))
                task = self._tasks[place] = PreviewTask(case=case, kept=kept, areas=areas, key=content_key(kept, areas))
                self._waiting.append(task)
                self._thread.submit(self._make_next)
                if older:
                    self.drop(older)
            return task

    def start_first(self, case: str, wanted: Sequence[tuple[Kept, Sequence[BlurArea]]]) -> None:
        """Make these previews in this order, before any others that wait."""
        with self._lock:
            tasks = [self._start(case, kept, areas) for kept, areas in wanted]
            self._waiting.sort(key=lambda task: tasks.index(task) if task in tasks else len(tasks))

    def drop(self, task: PreviewTask) -> None:
        """Stop it, and delete its files."""
        with self._lock:
            if self._tasks.get(place := (task.case, task.kept.entry.sighting.id)) is task:
                del self._tasks[place]
            self._waiting = [each for each in self._waiting if each is not task]
            task.end("cancelled")
            task.exhibit = None
            task.ended.set()
            self._remove_files(task)

    def _remove_files(self, task: PreviewTask) -> None:
        if self._folder:
            (self._folder / task.id).unlink(missing_ok=True)
        if not self._tasks and self._running is None:
            self._remove_folder.close()
            self._folder = None
            self._memory = RedactionMemory()

    def _clip_path(self, task: PreviewTask) -> Path:
        with self._lock:
            if self._folder is None:
                beside, noted_in = Path(tempfile.gettempdir(), "dico-edge-case"), [g.path for g in self._galleries]
                self._folder = self._remove_folder.enter_context(scratch_folder(beside, noted_in=noted_in))
            return self._folder / task.id

    def _make_next(self) -> None:
        with self._lock:
            if not self._waiting:
                return
            task = self._running = self._waiting.pop(0)
            task.state = "running"
        with task.noting_failure(), self._borrow_model() as model:
            redactor = Redactor(model, self._memory)
            exhibit = exhibit_of(task.kept, self._clip_path(task), redactor, task.areas, task.report)
            with self._lock:
                task.report(1)
                task.exhibit = exhibit
                task.end("done")
        with self._lock:
            self._running = None
            if task.exhibit is None or task.exhibit.clip is None:
                self._remove_files(task)
        task.ended.set()

    def copy_for_export(
        self, case: str, kept: Kept, clip: Path, areas: Sequence[BlurArea], on_progress: OnProgress
    ) -> Exhibit:
        """A sighting's preview with its clip copied to `clip`. It is made first if need be."""
        while True:  # The preview may be dropped at any moment, as when it expires.
            kept.gallery.sightings.get(kept.entry.sighting.id)  # Raises if it has been erased.
            on_progress(0)
            with self._lock:
                is_new = self.find(case, kept, areas) is None
                task = self._start(case, kept, areas)
            try:
                while not task.ended.wait(_WAIT_SECONDS):
                    on_progress(task.progress)
            except TaskStopped:
                if is_new:
                    self.drop(task)
                raise
            with self._lock:
                if task.state == "failed":
                    raise TaskFailed(task.message)
                if exhibit := task.exhibit:
                    return replace(exhibit, kept=kept, clip=exhibit.clip and shutil.copyfile(exhibit.clip, clip))

    def close(self) -> None:
        for task in self.all():
            self.drop(task)
        self._thread.shutdown()
