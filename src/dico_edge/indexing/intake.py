"""Deciding what each file needs, and recording what became of it."""

import logging
import os
from dataclasses import dataclass, replace
from pathlib import Path

from dico_edge.base.files import sha256
from dico_edge.footage.discovery import Found, holds
from dico_edge.footage.labels import STATED, Labeller, Labels
from dico_edge.gallery.records import Batch, OfferedFile, Origin, Source
from dico_edge.gallery.store import Gallery
from dico_edge.indexing.file_scan import Job
from dico_edge.indexing.options import IndexOptions
from dico_edge.indexing.results import FileResult
from dico_edge.runtime.manifest import Manifest

log = logging.getLogger(__name__)


@dataclass
class Task:
    item: Found
    job: Job
    begun: bool = False  # Whether this run has committed any of it.


class Intake:
    def __init__(self, gallery: Gallery, manifest: Manifest, options: IndexOptions, labeller: Labeller) -> None:
        self.gallery, self.options, self.labeller = gallery, options, labeller
        self.stored_settings = options.as_stored(manifest)
        self.results: dict[Path, FileResult] = {}
        self._files, self._sources = gallery.files, gallery.sources
        self._reading: dict[str, Path] = {}

    def announce(self, files: list[Found]) -> None:
        """List the files first, so that a search can say which an unfinished run has not reached."""
        roots = tuple({f"{item.root}/" for item in files})
        with self.gallery.changing():
            self._files.announce(item.path for item in files)
            for unread in self._files.unread():
                if not unread.path.startswith(roots):
                    continue
                if os.path.isdir(unread.path) or not os.path.lexists(unread.path):  # noqa: PTH112
                    self._files.drop(unread.path)

    def admit(self, item: Found) -> Task | None:
        """The work that a file needs, or None with its result recorded."""
        decided = self._decide(item)
        if isinstance(decided, Task):
            return decided
        self.results[item.path] = decided
        return None

    def _digest(self, item: Found) -> str:
        known = self._files.at(item.path)
        return known.digest if known and known.digest and known.stamp == item.stamp else sha256(item.path)

    def _decide(self, item: Found) -> Task | FileResult:
        if item.problem:
            return self.skip(item, item.problem)
        try:
            digest = self._digest(item)
        except OSError as error:
            return self.skip(item, f"unreadable: {error.strerror}")
        source = self._sources.with_digest(digest)
        if self._sources.is_erased(digest):
            return self._settle(item, digest, "unchanged", ["erased from this gallery, so not indexed again"])
        if digest in self._reading:
            return self._settle(item, digest, "duplicate", [f"the same content as {self._reading[digest]}"])
        if source and source.path != str(item.path):
            if self._holds(source.path, digest) and source.complete:
                return self._settle(item, digest, "duplicate", [f"the same content as {source.path}"])
            self._sources.move(source, item.path)
        if source and source.complete and (self.options.only_new or self._same_settings(source)):
            labels = self._labels(item, source, source.metadata, source.kind)
            if (labels.camera, labels.recorded, labels.zone) != (source.camera, source.recorded, source.zone):
                self._sources.relabel(source, labels)
            return self._settle(item, digest, "unchanged", source.warnings)
        self._reading[digest] = item.path
        resume = self._sources.resume_point(source) if source and self._same_settings(source) else None
        return Task(item, Job(item.path, digest, self.options.scan_settings(), resume, self.options.hardware_decode))

    def _same_settings(self, source: Source) -> bool:
        ours, theirs = self.stored_settings, source.settings
        if source.kind == "still":
            theirs = theirs | {"fps": ours["fps"]}
        return ours == theirs

    def _holds(self, path: str, digest: str) -> bool:
        known = self._files.at(path)
        return holds(Path(path), known.stamp if known and known.digest == digest else None, digest)

    def _labels(self, item: Found, source: Source | None, metadata: str | None, kind: str) -> Labels:
        """What was stated now, else what the gallery holds, else what the file gives away."""
        labels = self.labeller.labels(item, metadata, kind == "video")
        if source is None:
            return labels
        if labels.camera_from not in STATED:
            labels = replace(labels, camera=source.camera, camera_from=source.camera_from)
        if source.time_from and labels.time_from not in STATED:
            rezoned = self.labeller.zone_stated and labels.time_from and source.time_from not in STATED
            if not rezoned:
                labels = replace(labels, recorded=source.recorded, time_from=source.time_from, zone=source.zone)
        return labels

    def store(self, task: Task, batch: Batch) -> list[int]:
        """Commit a batch, and return the new sightings' keys."""
        item, digest = task.item, task.job.digest
        if batch.complete and item.has_changed():
            batch = replace(batch, warnings=[*batch.warnings, "it changed while it was read: index it again"])
        with self.gallery.changing():
            source = self._sources.with_digest(digest)
            labels = self._labels(item, source, batch.metadata, batch.kind)
            if not task.begun:
                if source and not self._same_settings(source):
                    self._sources.clear(source)
                self._remember(item, digest)
            keys = self._sources.commit(Origin(digest, str(item.path), item.size, self.stored_settings), labels, batch)
        task.begun = True
        task.job = replace(task.job, resume=batch.resume)
        self.gallery.sweep()
        if batch.complete:
            del self._reading[digest]
            result = FileResult(
                source=str(item.path),
                status="indexed",
                sightings=self.gallery.sightings.count_in(digest),
                warnings=batch.warnings + labels.warnings,
                seconds=batch.seconds,
                sampled_frames=batch.sampled,
                detected_frames=batch.detected,
            )
            self._report(result)
        return keys

    def _remember(self, item: Found, digest: str) -> None:
        """Record what a path now holds, and let go of what it held before."""
        self._files.record(item.path, item.stamp, digest)
        for old in self._sources.at(item.path):
            if old.digest == digest:
                continue
            copies = (copy.path for copy in self._files.holding(old.digest) if self._holds(copy.path, old.digest))
            if copy := next(copies, None):
                self._sources.move(old, copy)
                continue
            only_grew = old.size < item.size and sha256(item.path, old.size) == old.digest
            self._sources.retire(old, grown_into=digest if only_grew else None)

    def _settle(self, item: Found, digest: str, status: str, warnings: list[str]) -> FileResult:
        if self._files.at(item.path) != OfferedFile(str(item.path), item.stamp, digest, problem=None):
            with self.gallery.changing():
                self._remember(item, digest)
            self.gallery.sweep()
        count = 0 if status == "duplicate" else self.gallery.sightings.count_in(digest)
        return FileResult(str(item.path), status, count, warnings)

    def skip(self, item: Found, cause: str) -> FileResult:
        self._files.record_problem(item.path, cause)
        self._reading = {digest: path for digest, path in self._reading.items() if path != item.path}
        return self._report(FileResult(str(item.path), "skipped", warnings=[cause]))

    def _report(self, result: FileResult) -> FileResult:
        self.results[Path(result.source)] = result
        for warning in result.warnings:
            log.warning("%s%s: %s.", "Skipped " if result.status == "skipped" else "", result.source, warning)
        return result
