"""Deciding what each file needs, and recording what became of it."""

import json
import logging
import os
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from dico_edge.base.files import sha256
from dico_edge.base.text import printable
from dico_edge.footage.discovery import Found, holds
from dico_edge.footage.labels import STATED, Labeller, Labels
from dico_edge.footage.scanning import ScanSettings
from dico_edge.gallery import sources
from dico_edge.gallery.erasure import keys_of
from dico_edge.gallery.file_scan import Job
from dico_edge.gallery.filters import WAITING
from dico_edge.gallery.records import Batch
from dico_edge.gallery.sources import Origin
from dico_edge.gallery.store import Gallery
from dico_edge.runtime.bundle import Manifest

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class FileResult:
    source: str
    status: str  # indexed, unchanged, duplicate or skipped
    sightings: int = 0
    warnings: list[str] = field(default_factory=list)
    seconds: float = 0.0
    sampled_frames: int = 0
    detected_frames: int = 0


@dataclass
class Task:
    item: Found
    job: Job
    begun: bool = False  # Whether this run has committed any of it.


@dataclass(frozen=True)
class IndexOptions:
    settings: ScanSettings = field(default_factory=ScanSettings)
    labeller: Labeller = field(default_factory=Labeller)
    only_new: bool = False  # Leave files that were indexed at other settings as they are.
    hardware: str | None = None
    jobs: int | None = None


def describe(settings: ScanSettings, manifest: Manifest) -> str:
    detector = None if settings.crops or not manifest.detector else manifest.detector.name
    return json.dumps({"detector": detector} | vars(settings) | {"fps": float(settings.fps)}, sort_keys=True)


class Intake:
    def __init__(self, gallery: Gallery, manifest: Manifest, options: IndexOptions) -> None:
        self.gallery, self.options = gallery, options
        self.results: dict[Path, FileResult] = {}
        self._db, self._settings = gallery.db, describe(options.settings, manifest)
        self._reading: dict[str, Path] = {}

    def announce(self, files: list[Found]) -> None:
        """List the files first, so that a search can say which an unfinished run has not reached."""
        with self.gallery.changing():
            for item in files:
                self._db.run("INSERT OR IGNORE INTO files (path, problem) VALUES (?, ?)", bytes(item.path), WAITING)
            roots = tuple({bytes(item.root) + b"/" for item in files})
            for (path,) in self._db.rows("SELECT path FROM files WHERE problem IS NOT NULL"):
                if path.startswith(roots) and (os.path.isdir(path) or not os.path.lexists(path)):  # noqa: PTH112
                    self._db.run("DELETE FROM files WHERE path = ?", path)

    def admit(self, item: Found) -> Task | None:
        """The work that a file needs, or None with its result recorded."""
        decided = self._decide(item)
        if isinstance(decided, Task):
            return decided
        self.results[item.path] = decided
        return None

    def _decide(self, item: Found) -> Task | FileResult:
        if item.problem:
            return self.skip(item, item.problem)
        known = self._db.row("SELECT * FROM files WHERE path = ?", bytes(item.path))
        try:
            digest = known["digest"] if known and known["stamp"] == item.stamp else sha256(item.path)
        except OSError as error:
            return self.skip(item, f"unreadable: {error.strerror}")
        source = sources.source_with(self.gallery, digest)
        if sources.is_erased(self.gallery, digest):
            return self._settle(item, digest, "unchanged", ["erased from this gallery, so not indexed again"])
        if digest in self._reading:
            return self._settle(item, digest, "duplicate", [f"the same content as {self._reading[digest]}"])
        if source and source["path"] != bytes(item.path):
            if self._holds(source["path"], digest) and source["complete"]:
                return self._settle(item, digest, "duplicate", [f"the same content as {os.fsdecode(source['path'])}"])
            with self.gallery.changing():
                self._db.run("UPDATE sources SET path = ? WHERE id = ?", bytes(item.path), source["id"])
        if source and source["complete"] and (self.options.only_new or self._same_settings(source)):
            labels = self._labels(item, source, source["metadata"], source["kind"])
            if (labels.camera, labels.recorded, labels.zone) != (source["camera"], source["recorded"], source["zone"]):
                with self.gallery.changing():
                    sources.set_labels(self.gallery, digest, labels)
            return self._settle(item, digest, "unchanged", json.loads(source["warnings"]))
        self._reading[digest] = item.path
        resume = source["resume"] if source and self._same_settings(source) else None
        return Task(item, Job(item.path, digest, self.options.settings, resume, self.options.hardware))

    def _same_settings(self, source: Any) -> bool:
        ours, theirs = json.loads(self._settings), json.loads(source["settings"])
        return ours == theirs | ({"fps": ours["fps"]} if source["kind"] == "still" else {})

    def _holds(self, path: bytes, digest: str) -> bool:
        stamp = self._db.value("SELECT stamp FROM files WHERE path = ? AND digest = ?", path, digest)
        return holds(Path(os.fsdecode(path)), stamp, digest)

    def _labels(self, item: Found, source: Any, metadata: str | None, kind: str) -> Labels:
        """What was stated now, else what the gallery holds, else what the file gives away."""
        labeller = self.options.labeller
        labels = labeller.labels(item, metadata, kind == "video")
        if source and labels.camera_from not in STATED:
            labels = replace(labels, camera=source["camera"], camera_from=source["camera_from"])
        if source and source["time_from"] and labels.time_from not in STATED:
            rezoned = labeller.zone_stated and labels.time_from and source["time_from"] not in STATED
            if not rezoned:
                labels = replace(
                    labels, recorded=source["recorded"], time_from=source["time_from"], zone=source["zone"]
                )
        return labels

    def store(self, task: Task, batch: Batch) -> list[int]:
        """Commit a batch, and return the new sightings' keys."""
        item, digest = task.item, task.job.digest
        if batch.complete and item.has_changed():
            batch = replace(batch, warnings=[*batch.warnings, "it changed while it was read: index it again"])
        with self.gallery.changing():
            source = sources.source_with(self.gallery, digest)
            labels = self._labels(item, source, batch.metadata, batch.kind)
            if not task.begun:
                if source and not self._same_settings(source):
                    sources.clear(self.gallery, source["id"])
                self._remember(item, digest)
            keys = sources.commit(
                self.gallery, Origin(digest, str(item.path), item.size, self._settings), labels, batch
            )
        task.begun, task.job = True, replace(task.job, resume=batch.resume)
        self.gallery.sweep()
        if batch.complete:
            del self._reading[digest]
            warnings = batch.warnings + labels.warnings
            counts = (self._count(digest), warnings, batch.seconds, batch.sampled, batch.detected)
            self._report(FileResult(str(item.path), "indexed", *counts))
        return keys

    def _remember(self, item: Found, digest: str) -> None:
        """Record what a path now holds, and let go of what it held before."""
        path = bytes(item.path)
        self._db.run("INSERT OR REPLACE INTO files VALUES (?, ?, ?, NULL)", path, item.stamp, digest)
        for old in self._db.rows("SELECT * FROM sources WHERE path = ? AND digest != ?", path, digest):
            copies = [row[0] for row in self._db.rows("SELECT path FROM files WHERE digest = ?", old["digest"])]
            if copy := next((other for other in copies if self._holds(other, old["digest"])), None):
                self._db.run("UPDATE sources SET path = ? WHERE id = ?", copy, old["id"])
                continue
            if old["size"] < item.size and sha256(item.path, old["size"]) == old["digest"]:
                # The recording only grew, so what was erased from it stays erased.
                self._db.run(
                    "INSERT INTO tombstones SELECT ?, until, path FROM tombstones WHERE digest = ?",
                    digest,
                    old["digest"],
                )
            self.gallery.remove(keys_of(self.gallery, old["id"]))
            self._db.run("DELETE FROM sources WHERE id = ?", old["id"])

    def _settle(self, item: Found, digest: str, status: str, warnings: list[str]) -> FileResult:
        row = (item.stamp, digest, None)
        if (
            tuple(self._db.row("SELECT stamp, digest, problem FROM files WHERE path = ?", bytes(item.path)) or ())
            != row
        ):
            with self.gallery.changing():
                self._remember(item, digest)
            self.gallery.sweep()
        count = 0 if status == "duplicate" else self._count(digest)
        return FileResult(str(item.path), status, count, warnings)

    def skip(self, item: Found, cause: str) -> FileResult:
        with self.gallery.changing():
            self._db.run(
                "INSERT INTO files (path, problem) VALUES (?1, ?2) ON CONFLICT (path) DO UPDATE SET problem = ?2",
                bytes(item.path),
                printable(cause),
            )
        self._reading = {digest: path for digest, path in self._reading.items() if path != item.path}
        return self._report(FileResult(str(item.path), "skipped", warnings=[cause]))

    def _count(self, digest: str) -> int:
        return self._db.value(
            "SELECT count(*) FROM sightings JOIN sources ON sources.id = source WHERE digest = ?", digest
        )

    def _report(self, result: FileResult) -> FileResult:
        self.results[Path(result.source)] = result
        for warning in result.warnings:
            log.warning("%s%s: %s.", "Skipped " if result.status == "skipped" else "", result.source, warning)
        return result
