"""The commands that look after a gallery."""

import logging
from collections.abc import Callable, Sequence
from pathlib import Path

from dico_edge.api import defaults
from dico_edge.api.exporting import BundleFacts, bundle_facts
from dico_edge.api.loading import bundle_named, own_bundle
from dico_edge.base.errors import DicoError, UsageError
from dico_edge.base.files import PathLike
from dico_edge.base.times import parse_duration
from dico_edge.gallery.erase.upkeep import parse_cap, parse_retention
from dico_edge.gallery.people.site_learner import LearningReport
from dico_edge.gallery.store import Gallery, is_gallery, sole_indexer
from dico_edge.reports.casebook import Casebook
from dico_edge.reports.dataset import DatasetCounts, write_dataset
from dico_edge.reports.summary import GalleryFacts, summarise
from dico_edge.runtime.bundle import Bundle
from dico_edge.runtime.fetching import bundle_folder
from dico_edge.runtime.manifest import MANIFEST

log = logging.getLogger(__name__)


def info(path: PathLike = defaults.GALLERY, *, verify: bool = False) -> GalleryFacts | BundleFacts:
    """Describe a gallery or a bundle, and check it for damage. The answer's "kind" says which it is.

    Args:
        path: A gallery's folder, or a bundle's folder, archive or repository.
        verify: Check even a gallery of over 1 GiB.
    """
    if is_gallery(path):
        with Gallery(path) as opened:
            return summarise(opened, verify)
    folder = bundle_folder(path)
    if not (folder / MANIFEST).exists():
        raise DicoError(f"{path} is neither a gallery nor a bundle: it has no gallery.sqlite and no {MANIFEST}.")
    return bundle_facts(folder)


def forget(
    gallery: PathLike = defaults.GALLERY,
    *,
    ids: str | Sequence[str] = (),
    source: PathLike | None = None,
    camera: str | None = None,
    older_than: str | None = None,
    confirm: Callable[[int], bool] | None = None,
) -> int:
    """Erase sightings for good, and return how many. Give exactly one of the four ways to choose them.

    Those that a case holds are erased too, after a warning.

    Args:
        gallery: The gallery's folder.
        ids: A sighting's id, or several.
        source: Everybody in this file.
        camera: Everybody on this camera.
        older_than: Everybody seen longer ago than this, such as "30d".
        confirm: Is given the number beforehand, and may refuse by returning False.
    """
    ids = [ids] if isinstance(ids, str) else list(ids)
    given = {"ids": ids, "source": source and str(source), "camera": camera, "older_than": older_than}
    reason = {name: value for name, value in given.items() if value}
    with Gallery(gallery) as opened:
        eraser = opened.eraser
        if len(reason) != 1:
            raise UsageError("Give exactly one of --id, --source, --camera and --older-than.")
        if older_than:
            chosen = eraser.older_than(parse_duration(older_than))
        elif camera:
            chosen = eraser.on_camera(camera)
        elif source:
            chosen = eraser.from_source(str(source))
        else:
            chosen = eraser.with_ids(ids)
        for notice in Casebook([opened]).hold_notices(opened, eraser.keys(chosen)):
            log.warning("%s", notice)
        if confirm and not confirm(eraser.count(chosen)):
            raise DicoError("Nothing was erased.")
        return eraser.erase(chosen, reason)


def retention(
    gallery: PathLike = defaults.GALLERY, period: str | None = None, *, confirm: Callable[[int], bool] | None = None
) -> float | None:
    """Erase the sightings that are too old, and return for how many seconds they are kept, or None for ever.

    Args:
        gallery: The gallery's folder.
        period: A new period to set, such as "30d", or "off".
        confirm: Is given the number that a new period would erase, if any, and may refuse by returning False.
    """
    with Gallery(gallery) as opened:
        eraser = opened.eraser
        if period is not None:
            seconds = parse_retention(period)
            expired = eraser.count(eraser.expiring_at(seconds)) if seconds else 0
            if expired and confirm and not confirm(expired):
                raise DicoError("Nothing was changed.")
            eraser.set_retention(seconds, period)
        opened.upkeep.run()
        return eraser.retention


def size_cap(
    gallery: PathLike = defaults.GALLERY, size: str | None = None, *, confirm: Callable[[int], bool] | None = None
) -> int | None:
    """Erase the oldest sightings of a gallery that is over its cap, and return that in bytes, or None for no cap.

    Args:
        gallery: The gallery's folder.
        size: A new cap to set, such as "20GB", or "off".
        confirm: Is given about how many sightings a new cap would erase, if any, and may refuse by returning False.
    """
    with Gallery(gallery) as opened:
        upkeep = opened.upkeep
        if size is not None:
            cap = parse_cap(size)
            surplus = upkeep.count_over(cap) if cap else 0
            if surplus and confirm and not confirm(surplus):
                raise DicoError("Nothing was changed.")
            upkeep.set_cap(cap, size)
        upkeep.run()
        return upkeep.cap


def backup(gallery: PathLike, out: PathLike) -> int:
    """Copy a gallery as it is at one moment, even during `watch`, check the copy, and return its number of sightings.

    A damaged sighting is left out of the copy, and named in a warning.

    Args:
        gallery: The gallery's folder.
        out: A new or empty folder, which becomes a gallery.
    """
    target = Path(out).resolve()
    with Gallery(gallery) as opened:
        if target.is_relative_to(opened.path):
            raise UsageError(f"{out} is inside the gallery", "Give a folder elsewhere, best on another disk.")
        if target.exists() and (not target.is_dir() or any(target.iterdir())):
            raise UsageError(f"{out} is not empty", "A backup never overwrites: give a new folder.")
        return opened.back_up(target)


def repair(gallery: PathLike = defaults.GALLERY, *, drop_damaged: bool = False) -> int:
    """Check a gallery's database, remake its scan files and summaries from that, and return the number of sightings.

    Args:
        gallery: The gallery's folder.
        drop_damaged: Delete each damaged sighting, clip or other row. Without it, they are named in an error.
    """
    with Gallery(gallery) as opened:
        opened.repair(drop_damaged=drop_damaged)
        return opened.sightings.count()


def split(ids: str | Sequence[str], gallery: PathLike = defaults.GALLERY) -> str:
    """Take sightings out of the person that they were wrongly joined to, for good, and return their own person's id.

    Args:
        ids: A sighting's id, or several of one person, which stay together.
        gallery: The gallery's folder.
    """
    with Gallery(gallery) as opened:
        return opened.splits.add([ids] if isinstance(ids, str) else ids)


def link(gallery: PathLike = defaults.GALLERY, *, model: PathLike | None = None) -> int:
    """Group a gallery's sightings into people afresh, from what it stores, and return how many people there are.

    Args:
        gallery: The gallery's folder.
        model: Its bundle, if that has moved.
    """
    with Gallery(gallery) as opened, sole_indexer(opened.path):
        opened.link_again(Bundle(own_bundle(gallery) if model is None else bundle_named(model)))
        return opened.sightings.count_people()


def learn(gallery: PathLike = defaults.GALLERY, *, off: bool = False) -> LearningReport:
    """Fit likeness to the gallery's own tracks, keep that if it helps on held-out tracks, and link people afresh.

    `index`, `watch` and `Feed` do so by themselves. It may be called while they run.

    Args:
        gallery: The gallery's folder.
        off: Undo it, and learn nothing more until this is called without `off`.
    """
    with Gallery(gallery) as opened:
        if off:
            return opened.learner.switch_off()
        if opened.unlinked():
            opened.adopt(Bundle(own_bundle(gallery)))
        return opened.learner.learn()


def caption(sighting: str, text: str, gallery: PathLike = defaults.GALLERY) -> None:
    """Store a description of a sighting, for `dataset`.

    Args:
        sighting: Its id.
        text: The description.
        gallery: The gallery's folder.
    """
    with Gallery(gallery) as opened:
        opened.captions.add(sighting, text)


def dataset(gallery: PathLike, out: PathLike) -> DatasetCounts:
    """Write the gallery's captioned sightings as a data set that `train` accepts.

    Args:
        gallery: The gallery's folder.
        out: A new or empty folder.
    """
    with Gallery(gallery) as opened:
        opened.eraser.erase_expired()
        return write_dataset(opened, Path(out))
