"""Deciding what each file needs, and recording what became of it."""

import logging
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

from dico_edge.base.files import sha256
from dico_edge.footage.metadata.discovery import FoundFile, holds
from dico_edge.footage.metadata.labels import STATED, Labeller, SourceLabels
from dico_edge.gallery.records import Batch, OfferedFile, Origin, Source
from dico_edge.gallery.store import Gallery
from dico_edge.imaging.boxes import Outline
from dico_edge.imaging.pictures import Unreadable
from dico_edge.indexing.file_scan import Job
from dico_edge.indexing.grown_files import Lineage, trace
from dico_edge.indexing.options import IndexOptions
from dico_edge.indexing.profiles import Profile, Profiles
from dico_edge.indexing.results import FileResult
from dico_edge.runtime.manifest import Manifest

log = logging.getLogger(__name__)
UNREADABLE = "unreadable: "  # How a cause begins when it may pass.
_MOST_RENAMED = 8  # Files of one size that are read to find a source. Some recorders give every file the same size.


@dataclass
class Task:
    item: FoundFile
    job: Job
    lineage: Lineage
    profile: Profile
    begun: bool = False  # Whether this run has committed any of it.


def unexpected(error: Exception) -> str:
    """The cause to record for whatever a file raised."""
    if isinstance(error, Unreadable):
        return str(error)
    return f"{UNREADABLE}{getattr(error, 'strerror', None) or f'{type(error).__name__}: {error}'}"


class Intake:
    """Finds whether each file is new, changed, moved, erased or half read, and commits the batches of those it admits.

    With `relabels` off, what the gallery already holds keeps its camera and time.
    """

    def __init__(
        self,
        gallery: Gallery,
        manifest: Manifest,
        options: IndexOptions,
        labeller: Labeller,
        *,
        relabels: bool = True,
        profiles: Profiles | None = None,
    ) -> None:
        self.gallery, self.options, self.labeller = gallery, options, labeller
        self.profiles, self._manifest = profiles or Profiles(), manifest
        self.results: dict[Path, FileResult] = {}
        self.on_stored: Callable[[list[int]], None] = lambda _: None  # Given new keys, inside their transaction.
        self._files, self._sources, self._relabels = gallery.files, gallery.sources, relabels
        self._reading: dict[str, Path] = {}
        self._coming: dict[int, set[Path]] = {}  # The announced files that have not been admitted, by size.

    def set_masks(self, camera: str, masks: Sequence[Outline]) -> None:
        """Read a camera's files with these masks, from its next file on. Any one thread may call it."""
        self.profiles = self.profiles.with_masks(camera, masks, Profile(self.options, self.labeller))

    def announce(self, files: Sequence[FoundFile]) -> None:
        """List the files first, so that a search can say which an unfinished run has not reached."""
        self._files.announce(item.path for item in files)
        for item in files:
            self._coming.setdefault(item.size, set()).add(item.path)

    def drop_missing(self, files: Sequence[FoundFile]) -> None:
        """Forget what has gone from the folders that these are in. A share that is away has no files, and is kept."""
        present = {str(item.path) for item in files}
        for root in {item.root for item in files}:
            known = (path for path, _ in self._files.under(root) if path not in present)
            if gone := [path for path in known if os.path.isdir(path) or not os.path.lexists(path)]:  # noqa: PTH112
                self._files.drop(gone)

    def admit(self, item: FoundFile) -> Task | None:
        """The work that a file needs, or None with its result recorded."""
        self._coming.get(item.size, set()).discard(item.path)
        if not self._coming.get(item.size):
            self._coming.pop(item.size, None)
        try:
            decided = self._decide(item)
        except (OSError, Unreadable) as error:
            decided = self.skip(item, unexpected(error))
        if isinstance(decided, Task):
            return decided
        self.results[item.path] = decided
        return None

    def put_back(self) -> None:
        """No file is being read any more. Each resumes from its last commit when it is admitted again."""
        self._reading.clear()

    def _digest(self, item: FoundFile) -> str:
        known = self._files.at(item.path)
        is_known = known and known.stamp == item.stamp
        return known.digest if known and known.digest and is_known else sha256(item.path, item.size)

    def _decide(self, item: FoundFile) -> Task | FileResult:
        if item.problem:
            return self.skip(item, item.problem)
        digest = self._digest(item)
        source = self._sources.with_digest(digest)
        profile = self.profiles.of(item, Profile(self.options, self.labeller))
        if self._sources.is_erased(digest):
            return self._settle(item, digest, "unchanged", ["erased from this gallery, so not indexed again"])
        if digest in self._reading:
            return self._settle(item, digest, "duplicate", [f"the same content as {self._reading[digest]}"])
        if source and source.path != str(item.path):
            if self._holds(source.path, digest) and source.complete:
                return self._settle(item, digest, "duplicate", [f"the same content as {source.path}"])
            self._sources.move(source, item.path)
        if source and source.complete and (self.options.only_new or self._same_settings(source, profile)):
            labels = self._labels(item, profile.labeller, source, source.metadata, source.kind)
            differs = (labels.camera, labels.recorded, labels.zone) != (source.camera, source.recorded, source.zone)
            if differs and self._relabels:
                self._sources.relabel(source, labels)
            return self._settle(item, digest, "unchanged", source.warnings)
        lineage = trace(self._sources, item, digest)
        self._reading[digest] = item.path
        resume = self._sources.resume_point(source) if source and self._same_settings(source, profile) else None
        job = Job(item.path, digest, profile.options, resume, self.options.hardware_decode)
        return Task(item, job, lineage, profile)

    def _same_settings(self, source: Source, profile: Profile) -> bool:
        ours, theirs = profile.options.as_stored(self._manifest), source.settings
        if source.kind == "still":
            theirs = theirs | {"fps": ours["fps"]}
        return ours == theirs

    def _holds(self, path: str, digest: str) -> bool:
        known = self._files.at(path)
        return holds(Path(path), known.stamp if known and known.digest == digest else None, digest)

    def _labels(
        self, item: FoundFile, labeller: Labeller, source: Source | None, metadata: str | None, kind: str
    ) -> SourceLabels:
        """The camera and time: as stated for this run, else as the gallery has them, else as the file shows."""
        try:
            labels = labeller.labels(item, metadata, kind == "video")
        except Exception as error:  # Metadata can hold anything.
            raise Unreadable(unexpected(error)) from error
        if source is None:
            return labels
        if labels.camera_from not in STATED:
            labels = replace(labels, camera=source.camera, camera_from=source.camera_from)
        if source.time_from and labels.time_from not in STATED:
            rezoned = self._relabels and labeller.zone_stated and labels.time_from and source.time_from not in STATED
            if not rezoned:
                labels = replace(labels, recorded=source.recorded, time_from=source.time_from, zone=source.zone)
        return labels

    def store(self, task: Task, batch: Batch) -> None:
        """Commit a batch. `Unreadable` is the file's fault, and any other error the gallery's."""
        item, digest = task.item, task.job.digest
        if batch.complete and os.path.lexists(item.path) and item.has_changed():
            batch = replace(batch, warnings=[*batch.warnings, "it changed while it was read: index it again"])
        with self.gallery.changing():
            source = self._sources.with_digest(digest)
            grown_from = [] if task.begun else self._begin(task, source)
            known = source or next(iter(grown_from), None)
            labels = self._labels(item, task.profile.labeller, known, batch.metadata, batch.kind)
            settings = task.profile.options.as_stored(self._manifest)
            origin = Origin(digest, str(item.path), item.size, settings, task.lineage.marks)
            self.on_stored(self._sources.commit(origin, labels, batch, grown_from))
        task.begun = True
        task.job = replace(task.job, resume=batch.resume)
        self.gallery.sweep()
        if batch.complete:
            del self._reading[digest]
            result = FileResult(
                source=str(item.path),
                status="indexed",
                sightings=self.gallery.sightings.count_in(digest),
                warnings=batch.warnings + labels.warnings + self._late_warnings(item, labels, batch),
                seconds=batch.seconds,
                sampled_frames=batch.sampled,
                detected_frames=batch.detected,
            )
            self._report(result)

    def _late_warnings(self, item: FoundFile, labels: SourceLabels, batch: Batch) -> list[str]:
        warnings = [] if os.path.lexists(item.path) else ["it was deleted while it was read, so it has no clips"]
        if labels.recorded is not None and self.gallery.eraser.is_past_keeping(labels.recorded + batch.seconds):
            warnings.append("it is older than the gallery keeps, so its sightings are erased")
        return warnings

    def _begin(self, task: Task, source: Source | None) -> list[Source]:
        """Inside a file's first transaction. Returns the sources whose place it takes."""
        item, digest = task.item, task.job.digest
        if source and not self._same_settings(source, task.profile):
            self._sources.clear(source)
        grown_from = []
        for earlier_version in task.lineage.earlier_versions:
            self._sources.inherit_erasures(earlier_version, digest)
            old = self._sources.with_digest(earlier_version.digest)
            if old and not self._sources.is_erased(old.digest) and not self._find_again(old, item):
                grown_from.append(old)
        self._remember(item, digest, grown_from)
        return grown_from

    def _find_again(self, old: Source, item: FoundFile) -> bool:
        """Whether some other file holds a source, which then moves to it."""
        paths = [old.path, *(copy.path for copy in self._files.holding(old.digest))]
        paths += map(str, islice(self._coming.get(old.size, ()), _MOST_RENAMED))
        for path in dict.fromkeys(paths):
            if path != str(item.path) and self._holds(path, old.digest):
                self._sources.move(old, path)
                return True
        return False

    def _remember(self, item: FoundFile, digest: str, grown_from: Sequence[Source] = ()) -> None:
        """Record what a path now holds, and let go of what it held before."""
        self._files.record(item.path, item.stamp, digest)
        kept = {digest, *(old.digest for old in grown_from)}
        for old in self._sources.at(item.path):
            if old.digest not in kept and not self._find_again(old, item):
                self._sources.retire(old)

    def _settle(self, item: FoundFile, digest: str, status: str, warnings: list[str]) -> FileResult:
        if self._files.at(item.path) != OfferedFile(str(item.path), item.stamp, digest, problem=None):
            with self.gallery.changing():
                self._remember(item, digest)
            self.gallery.sweep()
        count = 0 if status == "duplicate" else self.gallery.sightings.count_in(digest)
        return FileResult(str(item.path), status, count, warnings)

    def skip(self, item: FoundFile, cause: str) -> FileResult:
        self._reading = {digest: path for digest, path in self._reading.items() if path != item.path}
        self._files.record_problem(item.path, cause)
        return self._report(FileResult(str(item.path), "skipped", warnings=[cause]))

    def _report(self, result: FileResult) -> FileResult:
        self.results[Path(result.source)] = result
        for warning in result.warnings:
            log.warning("%s%s: %s.", "Skipped " if result.status == "skipped" else "", result.source, warning)
        return result
