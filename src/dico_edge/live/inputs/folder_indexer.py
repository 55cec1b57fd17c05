"""Indexing the files of watched folders, in the time that live cameras leave."""

import threading
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from itertools import islice

import numpy as np

from dico_edge.base.files import key_of
from dico_edge.footage.detect.inference_worker import LIVE_BATCHES, InferenceWorker
from dico_edge.footage.metadata.discovery import FoundFile
from dico_edge.gallery.errors import NotWritable
from dico_edge.indexing.intake import UNREADABLE, Intake
from dico_edge.indexing.pipelines import FilePipelines
from dico_edge.live.inputs.folder import Folder
from dico_edge.live.workers import WriteRetry
from dico_edge.scoring.score import Embeddings

IDLE_SECONDS = 0.25  # The pause when there is nothing to do.


class LowPriorityInference(InferenceWorker):
    """Passes another worker one batch at a time, while `cameras_idle` is set. A camera waits for one at most."""

    def __init__(self, lender: InferenceWorker, cameras_idle: threading.Event) -> None:
        self.model, self._lender, self._cameras_idle = lender.model, lender, cameras_idle
        self._turn = threading.Lock()

    @property
    def has_failed(self) -> bool:
        return self._lender.has_failed

    def detect(self, pictures: Iterable[np.ndarray]) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for picture in pictures:
            with self._turn:
                self._cameras_idle.wait()
                (answer, *_) = self._lender.detect([picture])
            yield answer

    def encode(self, crops: Iterable[np.ndarray], count: int) -> Embeddings:
        crops, parts = iter(crops), []
        while some := list(islice(crops, LIVE_BATCHES["image"])):
            with self._turn:
                self._cameras_idle.wait()
                parts.append(self._lender.encode(some, len(some)))
        return Embeddings.join(parts)


def _key_of_labelling(intake: Intake) -> str:
    """A hash of every stated camera name, time zone and name pattern, or "" if none is stated.

    Files that are already indexed are labelled again only when it changes.
    """
    places = {"": intake.options} | {str(path): each.options for path, each in intake.profiles.by_folder.items()}
    places |= {f"camera {name}": each.options for name, each in intake.profiles.by_camera.items()}
    stated = {place: (each.camera, each.timezone, each.name_pattern) for place, each in places.items()}
    return key_of(*sorted(stated.items())) if any(map(any, stated.values())) else ""


class FolderIndexer:
    """Each file is announced to the gallery, waits for a free pipeline, is admitted, and is then read."""

    def __init__(
        self, inference: InferenceWorker, intake: Intake, folders: Sequence[Folder], cameras_idle: threading.Event
    ) -> None:
        self._intake, self._folders, self._cameras_idle = intake, folders, cameras_idle
        self._pipelines = FilePipelines(LowPriorityInference(inference, cameras_idle), intake)
        self._unannounced: list[tuple[Folder, FoundFile]] = []
        self._waiting: deque[tuple[Folder, FoundFile]] = deque()
        self._admitted: dict[FoundFile, Folder] = {}
        self._gone: list[str] = []
        self._labelling = _key_of_labelling(intake)
        self._noted = intake.gallery.overview.labelled()
        self._labelled = {root: key for root, key in self._noted.items() if key == self._labelling}

    def index_until(self, stop: threading.Event) -> None:
        retry = WriteRetry("Files wait to be indexed")
        for folder in self._folders:
            known = self._intake.gallery.files.under(folder.root)
            may_relabel = self._labelling and str(folder.root) not in self._labelled
            folder.knows((path, None if may_relabel else stamp) for path, stamp in known)
        with closing(self._pipelines):
            while self._cameras_idle.wait() and not stop.is_set():
                try:
                    with retry.attempt(self._intake.gallery):
                        self._step()
                    retry.succeeded()
                except NotWritable as error:
                    self._put_back()
                    stop.wait(retry.wait_after(error))

    def _step(self) -> None:
        intake, pipelines = self._intake, self._pipelines
        self._note_labelled()
        for folder in self._folders:
            changes = folder.poll()
            self._unannounced += [(folder, item) for item in sorted(changes.ready, key=lambda item: item.path)]
            self._gone += changes.gone
        if self._unannounced:
            intake.announce([item for _, item in self._unannounced])
            self._waiting += self._unannounced
            self._unannounced = []
        if self._waiting and pipelines.has_room():
            folder, item = self._waiting.popleft()
            self._admitted[item] = folder
            if task := intake.admit(item):
                pipelines.add(task)
        is_busy = (self._waiting and pipelines.has_room()) or any(folder.is_behind for folder in self._folders)
        pipelines.step(0 if is_busy else IDLE_SECONDS)
        self._note_results()
        if self._gone:
            intake.gallery.files.drop(self._gone)
            self._gone = []

    def _note_labelled(self) -> None:
        for folder in self._folders if self._labelling else ():
            if str(folder.root) not in self._labelled and folder.has_caught_up:
                self._labelled[str(folder.root)] = self._labelling
        if self._labelled != self._noted:
            self._intake.gallery.overview.set_labelled(self._labelled)
            self._noted = dict(self._labelled)

    def _note_results(self) -> None:
        reading = {pipeline.task.item for pipeline in self._pipelines.active}
        for item in [item for item in self._admitted if item not in reading]:
            folder, result = self._admitted.pop(item), self._intake.results.get(item.path)
            if result and result.status == "skipped" and result.warnings[0].startswith(UNREADABLE):
                folder.try_again(item)
            else:
                folder.was_read(item)
        self._intake.results.clear()

    def _put_back(self) -> None:
        """After a failed write: close every file, and queue it again to resume from its last commit."""
        self._pipelines.close()
        self._intake.put_back()
        self._waiting.extendleft((folder, item) for item, folder in self._admitted.items())
        self._admitted = {}
