"""Exports that run in the background, and the clearing away of every result that may no longer be kept."""

import logging
import secrets
import tempfile
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

from dico_edge.base.errors import DicoError, UsageError
from dico_edge.base.files import key_of, scratch_folder
from dico_edge.gallery.operator.blur_areas import BlurArea
from dico_edge.gallery.store import Gallery
from dico_edge.reports.casebook import Casebook, Kept, NoSuchCase
from dico_edge.reports.cases import NOTHING_TO_EXPORT, ExportOrder, Handover, write_case
from dico_edge.reports.exhibits import Exhibit, OnProgress
from dico_edge.reports.jobs.previews import Previews, PreviewTask
from dico_edge.reports.jobs.tasks import BackgroundTask
from dico_edge.runtime.model import Model

log = logging.getLogger(__name__)
SWEEP_SECONDS = 1.0  # The longest that a file outlives an erasure by another program. No request gets it meanwhile.


class ExportConflict(DicoError):
    """The case has changed under an export, or has another that is running."""


@dataclass(eq=False, kw_only=True)
class ExportTask(BackgroundTask):
    """Its `progress` counts clips."""

    order: ExportOrder
    user: str
    id: str = field(default_factory=lambda: secrets.token_hex(8))
    is_stale: bool = False  # The case has changed since, in a way that leaves the file safe to hand over.
    file: Path | None = None  # This and the next two are set once it is done.
    size: int = 0
    handover: Handover | None = None
    remove_file: ExitStack = field(default_factory=ExitStack)


def _contents_key(order: ExportOrder) -> str:
    """Changes whenever the exported file would."""
    entries = [(each.entry.subject, each.entry.note, each.entry.sighting.end) for each in order.kept]
    cover, options = order.cover, (order.redact, order.has_notes)
    return key_of(cover.name, cover.reference, cover.notes, entries, order.losses, order.areas, order.captions, options)


def _why_outdated(order: ExportOrder, now: ExportOrder) -> str | None:
    """What operators have done to a case since an export began that forbids handing that export over."""
    if not set(order.ids) <= {*now.ids, *(loss.sighting for loss in now.losses)}:
        return "A sighting in this export has been taken out of the case."
    if any(now.areas.get(each, areas) != areas for each, areas in order.areas.items()):
        return "The blurred areas have changed since this export began."
    return None


class ExportJobs:
    """A server's exports and previews. Safe to share between threads."""

    def __init__(self, galleries: Sequence[Gallery], borrow_model: Callable[[], AbstractContextManager[Model]]) -> None:
        self.previews = Previews(galleries, borrow_model)
        self._book, self._folders = Casebook(galleries), [gallery.path for gallery in galleries]
        self._tasks: dict[str, ExportTask] = {}  # The latest of each case.
        self._lock, self._closing = threading.RLock(), threading.Event()
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="exporter")
        self._sweeper = threading.Thread(target=self._keep_sweeping, name="export-sweeper", daemon=True)

    def open(self) -> None:
        self._sweeper.start()

    def close(self) -> None:
        """Stop all work, and delete every file."""
        self._closing.set()
        self._sweeper.join()
        for task in self._all():
            self.cancel(task)
        self._thread.shutdown()
        self.previews.close()

    def _all(self) -> list[ExportTask]:
        with self._lock:
            return list(self._tasks.values())

    def of_case(self, case: str) -> ExportTask | None:
        """A case's latest export, checked against the case as it is now."""
        if task := self._tasks.get(case):
            self._review(task)
        return self._tasks.get(case)

    def with_id(self, task_id: str) -> ExportTask | None:
        found = next((self.of_case(task.order.cover.id) for task in self._all() if task.id == task_id), None)
        return found if found and found.id == task_id else None

    def start(self, order: ExportOrder, user: str) -> ExportTask:
        """Begin an export, unless the same one is running or done."""
        if not order.kept:
            raise UsageError(NOTHING_TO_EXPORT)
        with self._lock:
            if older := self.of_case(order.cover.id):
                is_same = _contents_key(older.order) == _contents_key(order)
                if is_same and (older.is_active or (older.handover and not older.handover.missing_clips)):
                    return older
                if older.is_active:
                    raise ExportConflict("Another export of this case is running. Wait for it, or cancel it.")
                self.cancel(older)
            task = self._tasks[order.cover.id] = ExportTask(order=order, user=user)
            self._thread.submit(self._run, task)
            return task

    def cancel(self, task: ExportTask, why_outdated: str | None = None) -> None:
        """Stop it, or delete its file."""
        with self._lock:
            task.end("outdated" if why_outdated else "cancelled", why_outdated)
            task.file = task.handover = None
            task.remove_file.close()

    def write_now(self, order: ExportOrder, target: IO[bytes], user: str) -> Handover:
        """Export on the caller's thread, and keep no file. Whoever is erased meanwhile is left out."""

        def check(clips_done: float) -> None:
            if self._closing.is_set():
                raise DicoError("The server is stopping.")
            is_last = clips_done == len(order.kept)
            if is_last and order.cover.id and (why := _why_outdated(order, self._as_it_is_now(order))):
                raise ExportConflict(why)

        return self._write(order, target, user, check)

    def _write(self, order: ExportOrder, target: IO[bytes], user: str, on_progress: OnProgress) -> Handover:
        """A redacted export is made of previews."""

        def preview(kept: Kept, clip: Path, _: object, areas: Sequence[BlurArea], report: OnProgress) -> Exhibit:
            return self.previews.copy_for_export(order.cover.id, kept, clip, areas, report)

        return write_case(
            order, target, make_exhibit=preview if order.redact else None, on_progress=on_progress, user=user
        )

    def _run(self, task: ExportTask) -> None:
        with task.noting_failure(), ExitStack() as unless_done:
            with self._lock:
                task.report(0)
                task.state = "running"
            beside = Path(tempfile.gettempdir(), "dico-edge-case")
            file = unless_done.enter_context(scratch_folder(beside, noted_in=self._folders)) / "case.zip"
            with file.open("wb") as target:
                handover = self._write(task.order, target, task.user, task.report)
            with self._lock:
                task.report(len(task.order.kept))
                task.file, task.size, task.handover = file, file.stat().st_size, handover
                task.remove_file = unless_done.pop_all()
                task.end("done")

    def _review(self, task: ExportTask) -> None:
        """Delete an export that has expired, or that holds what the case no longer does."""
        order, is_deleted = task.order, False
        with self._lock:
            try:
                if task.is_active or task.state == "done":
                    now = self._as_it_is_now(order)
                    task.is_stale = _contents_key(now) != _contents_key(order)
                    if any(loss.sighting in order.ids for loss in now.losses):
                        self.cancel(task, "A sighting in this export has been erased, or its footage has changed.")
                    elif why := _why_outdated(order, now):
                        self.cancel(task, why)
            except NoSuchCase:
                is_deleted = True
            if is_deleted or task.has_expired:
                self.cancel(task)
                if self._tasks.get(order.cover.id) is task:
                    del self._tasks[order.cover.id]

    def _as_it_is_now(self, order: ExportOrder) -> ExportOrder:
        cover = self._book.get(order.cover.id)
        return ExportOrder.of(cover, *self._book.contents(cover), redact=order.redact, with_notes=order.has_notes)

    def _review_previews(self, case: str, tasks: Sequence[PreviewTask]) -> None:
        """The previews of a case that was never saved have no case, and last as long as their sightings."""
        covers = [cover for cover in self._book.covers() if cover.id == case]
        held = {each.entry.sighting.id for cover in covers for each in self._book.contents(cover)[0]}
        for task in tasks:
            sighting = task.kept.entry.sighting.id
            if task.has_expired or not (sighting in held if case else task.kept.gallery.sightings.find(sighting)):
                self.previews.drop(task)

    def sweep(self) -> None:
        for task in self._all():
            self._review(task)
        previews = self.previews.all()
        for case in {task.case for task in previews}:
            self._review_previews(case, [task for task in previews if task.case == case])

    def _keep_sweeping(self) -> None:
        while not self._closing.wait(SWEEP_SECONDS):
            try:
                self.sweep()
            except (DicoError, OSError) as error:
                # With no gallery to ask, nothing shows that these may still be kept.
                log.warning("Previews and exports are deleted, since the gallery cannot be read: %s", error)
                for task in self._all():
                    self.cancel(task, "The server could not read the gallery.")
                for preview in self.previews.all():
                    self.previews.drop(preview)
