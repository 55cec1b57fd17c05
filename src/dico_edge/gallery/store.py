"""`Gallery`, the way in to all that is stored. SQLite holds it all, and flat files beside it speed up the scan."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from copy import copy as shallow_copy
from pathlib import Path

from dico_edge.base.errors import DicoError
from dico_edge.base.files import PathLike, new_folder
from dico_edge.base.text import counted
from dico_edge.gallery.camera_limit import NO_LIMIT, CameraLimit
from dico_edge.gallery.damage import as_error, find_damage, in_words
from dico_edge.gallery.db.database import Database, create_database
from dico_edge.gallery.db.disk_space import size_of
from dico_edge.gallery.db.sqlite_file import INDEXER_LOCK, NAME
from dico_edge.gallery.erase.erasure import Eraser
from dico_edge.gallery.erase.upkeep import Upkeep
from dico_edge.gallery.errors import NotWritable
from dico_edge.gallery.ingest.clips import Clips
from dico_edge.gallery.ingest.files import Files
from dico_edge.gallery.ingest.rebuild_staging import Staging
from dico_edge.gallery.ingest.second_vectors import SecondVectors
from dico_edge.gallery.ingest.sources import Sources
from dico_edge.gallery.operator.accounts import Accounts
from dico_edge.gallery.operator.alerts import Alerts
from dico_edge.gallery.operator.audit import PATIENCE_SECONDS, AuditLog
from dico_edge.gallery.operator.blur_areas import BlurAreas
from dico_edge.gallery.operator.captions import Captions
from dico_edge.gallery.operator.cases import Cases
from dico_edge.gallery.operator.inbox import Inbox
from dico_edge.gallery.people.linker import Linker
from dico_edge.gallery.people.splits import Splits
from dico_edge.gallery.query.coverage import CoverageReader
from dico_edge.gallery.query.learned import LearnedSite
from dico_edge.gallery.query.scan_index import ScanIndex, empty_state
from dico_edge.gallery.query.sightings import Scan, Sightings
from dico_edge.gallery.query.zones import Places
from dico_edge.gallery.records import ModelFacts
from dico_edge.gallery.repair import INPUT_TABLES, Repairer
from dico_edge.gallery.status import Overview
from dico_edge.runtime.bundle import Bundle
from dico_edge.scoring.space import scan_width

log = logging.getLogger(__name__)
MOST_LINKED_UNASKED = 5000  # Sightings of an older gallery. More would hold up a search for too long.


def model_facts(bundle: Bundle) -> ModelFacts:
    manifest = bundle.manifest
    return {
        "path": str(bundle.path),
        "name": manifest.name,
        "fingerprint": manifest.fingerprint,
        "width": manifest.width,
        "slot_shape": manifest.slot_shape,
        "part_shape": manifest.part_shape,
        "scan_width": scan_width(manifest.width) if manifest.part_shape else manifest.width,
    }


def is_gallery(path: PathLike) -> bool:
    return Path(path, NAME).is_file()


def sole_indexer(folder: Path) -> AbstractContextManager[None]:
    """One program at a time adds to a gallery."""
    return _alone(folder / INDEXER_LOCK, "writing to", "Wait for it, or use another --gallery.")


def sole_rebuilder(folder: Path) -> AbstractContextManager[None]:
    return _alone(folder / "rebuilder.lock", "rebuilding", "Wait for it.")


@contextmanager
def _alone(path: Path, doing: str, remedy: str) -> Iterator[None]:
    """The lock dies with its process."""
    from filelock import FileLock, Timeout

    path.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(path, thread_local=False)  # Any thread may close the last feed.
    try:
        lock.acquire(timeout=0.5)  # A server holds it for a moment, to see whether anybody is indexing.
    except Timeout as error:
        raise DicoError(f"Another dico-edge process is already {doing} {path.parent}", remedy) from error
    try:
        yield
    finally:
        lock.release()


class Gallery:
    """An open gallery, with an attribute for each kind of thing in it. Safe to share between threads."""

    def __init__(self, path: PathLike, *, sweep: bool = True, is_indexer: bool = False) -> None:
        """`sweep` finishes any erasure that was interrupted. `is_indexer` says that the caller holds that lock."""
        self.path = Path(path).resolve()
        self._db = db = Database(self.path, is_indexer=is_indexer)
        self._index = index = ScanIndex(db)
        self.audit = AuditLog(db)
        self.accounts = Accounts(db, self.audit)
        self.files = Files(db)
        self.blur_areas = BlurAreas(db, self.audit)
        self.sightings = Sightings(db, index)
        self.second_vectors = SecondVectors(db)
        self._linker = linker = Linker(db, index, self.sightings, self.audit)
        self.static_objects, self.site, self.learner = linker.static_objects, linker.site, linker.learner
        self._open_readers(NO_LIMIT)
        self.sources = Sources(db, index, self.captions, self.cases, linker)
        self.eraser = Eraser(db, index, self.sightings, self.audit, linker)
        self.upkeep = Upkeep(db, self.eraser)
        self._repairer = Repairer(db, index, linker.groups, self.audit)
        if sweep:
            self.sweep()

    def _open_readers(self, limit: CameraLimit) -> None:
        """Everything through which a server's user reads. Whatever goes through `sightings` has its limit."""
        db, sightings, audit = self._db, self.sightings, self.audit
        self.limit = limit
        self._coverage_reader = CoverageReader(db, limit)
        self.places, self.overview = Places(db, limit), Overview(db, limit)
        self.cases = Cases(db, sightings, audit, limit)
        self.clips = Clips(db, sightings)
        self.captions = Captions(db, sightings, audit)
        self.splits = Splits(db, self._linker.groups, sightings, audit)
        self.alerts = Alerts(db, sightings, audit)
        self.inbox = Inbox(db, sightings, audit)

    def limited_to(self, limit: CameraLimit) -> "Gallery":
        """The gallery as it is for a user who may see only some cameras: the others seem never to have existed.

        It shares this one's connection. Indexing, upkeep and the eraser have no limit.
        """
        if limit == NO_LIMIT:
            return self
        view = shallow_copy(self)
        view.sightings = self.sightings.limited_to(limit)
        view.site = LearnedSite(self._db, view.sightings)
        view._open_readers(limit)
        return view

    @staticmethod
    @contextmanager
    def for_indexing(path: PathLike, bundle: Bundle, *, link: bool = True) -> Iterator["Gallery"]:
        """Open or create a gallery, as its only indexer. Without `link`, the caller links what is `unlinked`."""
        folder = Path(path).resolve()
        with sole_indexer(folder):
            if not is_gallery(folder):
                create_database(folder, {"model": model_facts(bundle), "index": empty_state(), "revision": 0})
            with Gallery(folder, is_indexer=True) as gallery:
                gallery.adopt(bundle, link=link)
                with suppress(NotWritable), gallery.waiting_at_most(PATIENCE_SECONDS):  # `watch` tries again.
                    gallery._linker.finish_abandoned()
                gallery.overview.begin_run()
                yield gallery

    def close(self) -> None:
        self._db.close()

    def __enter__(self) -> "Gallery":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def format(self) -> int:
        return self._db.format

    @property
    def model(self) -> ModelFacts:
        return self._db.get("model")

    def size(self) -> int:
        """In bytes."""
        return size_of(self.path)

    def check_model(self, bundle: Bundle) -> None:
        ours, theirs = self.model, bundle.manifest.fingerprint
        if ours["fingerprint"] != theirs:
            raise DicoError(
                f"The gallery at {self.path} was made with another model ({ours['name']}, fingerprint "
                f"{ours['fingerprint']}) than {bundle.path} ({theirs})",
                "Give its own bundle with --model, or move it to this one with "
                "`dico-edge index --rebuild --model BUNDLE`.",
            )

    def adopt(self, bundle: Bundle, *, link: bool = True) -> None:
        """Check that a bundle fits, remember where it now is, and link with it from now on."""
        self.check_model(bundle)
        if self.model != model_facts(bundle):
            self._db.set("model", model_facts(bundle))
        self._linker.learn_model(bundle)
        if link:
            self.link_rest()

    def unlinked(self) -> list[int]:
        """The keys of the sightings that belong to no person yet, as after a migration, in time order."""
        return self._linker.waiting()

    def link(self, keys: Sequence[int]) -> None:
        """Link some of those, in one transaction."""
        self._linker.link(keys)

    def link_rest(self) -> None:
        self._linker.catch_up()

    def link_again(self, bundle: Bundle) -> None:
        """Group every sighting afresh, from what is stored. Operators' splits hold."""
        self.check_model(bundle)
        self._linker.start_again()
        self.adopt(bundle)
        self.learner.relink_everything()

    def link_if_quick(self, bundle: Bundle) -> None:
        """Before a search: an older gallery's sightings wait to be linked until their model is at hand."""
        waiting = len(self._linker.waiting())
        if waiting > MOST_LINKED_UNASKED:
            log.warning(
                "%s of %s are not yet linked into people. To link them, run `dico-edge link` on it.",
                counted(waiting, "sighting"),
                self.path,
            )
        elif waiting:
            self._linker.learn_model(bundle)
            with suppress(NotWritable), self.waiting_at_most(PATIENCE_SECONDS):  # Each stays a person by itself.
                self._linker.catch_up()

    def staging_for(self, bundle: Bundle) -> Staging:
        self._linker.learn_model(bundle)
        return Staging(self._db, self._index, self.audit, self._linker, model_facts(bundle))

    def changing(self) -> AbstractContextManager[None]:
        """Make several changes one transaction. Call `sweep` after any that may have removed sightings."""
        return self._db.changing()

    def waiting_at_most(self, seconds: float) -> AbstractContextManager[None]:
        """Inside it, this thread waits no longer than this for another program's lock."""
        return self._db.waiting_at_most(seconds)

    def sweep(self) -> None:
        """Wipe what has been removed. What cannot be just now stays hidden, and waits for the next call or opening."""
        try:
            with self.waiting_at_most(PATIENCE_SECONDS):
                self.eraser.finish()
                self.end_alerts()
        except DicoError as error:
            log.warning("An erasure is unfinished: %s", error)

    def end_alerts(self) -> None:
        """Wipe the photos' vectors of the alerts that have ended. With none to wipe, it only reads."""
        with self.waiting_at_most(PATIENCE_SECONDS):
            self.alerts.clear_ended()
            self._index.sweep()

    def coverage_reader(self) -> CoverageReader:
        return self._coverage_reader

    def scan(self) -> Scan:
        return self.sightings.scan()

    def is_current(self, scan: Scan) -> bool:
        return self.sightings.is_current(scan)

    def verify(self) -> None:
        """Read everything, and raise an error that names whatever is damaged."""
        if found := find_damage(self._db):
            raise as_error(self._db, found)
        self._index.snapshot()

    def repair(self, *, drop_damaged: bool = False) -> None:
        """Remake all that follows from the stored rows. A damaged row is an error, unless it may be dropped."""
        found = find_damage(self._db)
        kept = [each for each in found if not (drop_damaged or each.is_derived)]
        dropped = [each for each in found if drop_damaged or each.is_derived]
        if not any(each.table in INPUT_TABLES for each in kept):
            with self._db.changing():
                self._repairer.drop(dropped)
                self._repairer.remake_scan_files()
                self._repairer.remake_summaries()
            self.eraser.finish()
            if lost := [each for each in dropped if not each.is_derived]:
                log.warning("Dropped what was damaged: %s.", in_words(lost))
        if kept:
            raise as_error(self._db, kept)
        self._index.snapshot()

    def back_up(self, out: Path) -> int:
        """Write a whole gallery, as this one was at one moment, whatever is writing to it. Returns its sightings.

        A damaged sighting or clip is left out of the copy, with a warning. Other damage stops the backup.
        """
        with new_folder(out, noted_in=[self.path]) as scratch:
            self._db.copy_to(scratch)
            with Gallery(scratch, sweep=False) as copy:  # It has no scan files to sweep yet.
                try:
                    found = find_damage(copy._db)
                except DicoError:
                    self.verify()  # So that the error names the gallery, unless only the copy is damaged.
                    raise
                if any(each.sighting is None and not each.is_derived for each in found):
                    raise as_error(self._db, found)
                with copy.changing():
                    copy._repairer.drop(found)
                    copy.alerts.photos.drop_all()  # Nothing would wipe them from the copy when their alerts end.
                    copy.accounts.end_every_session()  # Or restoring it would undo a sign-out.
                    copy._repairer.remake_scan_files()
                    if found:
                        copy._repairer.remake_summaries()
                copy.eraser.finish()
                copy.eraser.erase_expired()
                copy._index.snapshot()
                count = copy.sightings.count()
        if found:
            log.warning("The backup was made without what is damaged. %s", as_error(self._db, found))
        self.audit.record_reading("export", kind="backup", to=str(out))
        return count
