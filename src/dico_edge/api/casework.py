"""The commands that keep what an investigation has found: cases, and named zones."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from dico_edge.api import defaults
from dico_edge.api.loading import bundle_named, own_bundle
from dico_edge.base.errors import DicoError, UsageError
from dico_edge.base.files import PathLike, Paths, as_paths, new_file
from dico_edge.base.progress import Progress
from dico_edge.gallery.operator.audit import Actor
from dico_edge.gallery.query.zones import NamedZone
from dico_edge.gallery.store import Gallery
from dico_edge.reports.casebook import Casebook, CaseFacts, NoSuchCase, checked_hold
from dico_edge.runtime.model import Model
from dico_edge.searching import areas
from dico_edge.team.policy import checked_reason

if TYPE_CHECKING:
    from dico_edge.reports.cases import ExportOrder

log = logging.getLogger(__name__)


@contextmanager
def _opened(gallery: Paths) -> Iterator[list[Gallery]]:
    with ExitStack() as stack:
        paths = dict.fromkeys(Path(path).resolve() for path in as_paths(gallery))
        yield [stack.enter_context(Gallery(path)) for path in paths]


def _ids(given: str | Sequence[str]) -> list[str]:
    return [given] if isinstance(given, str) else list(dict.fromkeys(given))


@contextmanager
def _detector_for(
    order: "ExportOrder", model: PathLike | Model | None, backend: str, precision: str
) -> Iterator[Model | None]:
    """The model that redaction finds people with. If the gallery's own has gone, the export goes ahead without."""
    with ExitStack() as stack:
        found = None
        if isinstance(model, Model):
            found = model
        elif order.redact and order.kept:
            homes = [each.gallery for each in order.kept]
            home = next((each for each in homes if Path(each.model["path"]).exists()), homes[0])
            try:
                bundle = own_bundle(home.path) if model is None else bundle_named(model)
                found = stack.enter_context(Model(bundle, backend, precision))
            except DicoError as error:
                if model is not None or isinstance(error, UsageError):
                    raise
                log.warning("Redaction has only the stored tracks to go by, and blurs more. %s", error)
        yield found


def _export(order: "ExportOrder", out: Path, model: Model | None, user: str) -> None:
    from dico_edge.reports.cases import write_case
    from dico_edge.reports.redaction.redactor import Redactor

    progress, folders = Progress("Exporting", len(order.kept), "clips"), {each.gallery.path for each in order.kept}
    with new_file(out, noted_in=list(folders)) as scratch, scratch.open("wb") as target:
        made = write_case(
            order,
            target,
            redactor=Redactor(model),
            on_progress=lambda done: progress.advance(done - progress.done),
            user=user,
            to=str(out.resolve()),
        )
    for warning in made.warnings:
        log.warning("%s", warning)
    for seen in made.in_doubt:
        spans: dict[str, list[str]] = {}
        for doubt in seen["doubts"]:
            start, end = (max(0.0, time - (seen["clip_start"] or 0)) for time in (doubt["start"], doubt["end"]))
            spans.setdefault(doubt["summary"], []).append(f"{start:.1f} to {end:.1f} s")
        for summary, each in spans.items():
            log.warning("%s%s: %s", seen["file"], "" if seen["why_no_clip"] else f", {', '.join(each)}", summary)
    log.info("Wrote %s.", out)


def case(
    name: str,
    gallery: Paths = defaults.GALLERY,
    *,
    add: str | Sequence[str] = (),
    remove: str | Sequence[str] = (),
    note: str | None = None,
    found_by: str = "",
    reference: str | None = None,
    notes: str | None = None,
    rename: str | None = None,
    out: PathLike | None = None,
    redact: bool = False,
    delete: bool = False,
    with_notes: bool = False,
    model: PathLike | Model | None = None,
    backend: str = defaults.BACKEND,
    precision: str = defaults.PRECISION,
    hold: str | None = None,
    release: bool = False,
    reason: str | None = None,
) -> CaseFacts:
    """Make, change, show or export a case, and return what it holds and what it has lost.

    Args:
        name: The case's name. `add`, `reference` or `notes` makes it if it is new.
        gallery: A gallery's folder, or several.
        add: A sighting's id, or several.
        remove: The same, to take out. The id of one that was erased takes away the notice of it.
        note: A note on each sighting in `add`.
        found_by: The search that found those in `add`, in words.
        reference: Such as a crime number.
        notes: Free text about the whole case.
        rename: Its new name.
        out: Where to write a ZIP file of the report, clips, pictures, CSV and hashes.
        redact: In `out`, blur everything but the subject of each sighting, and leave out notes and folders.
        delete: Delete the case, after any export. Its sightings stay in the gallery.
        with_notes: In a redacted export, keep the notes, captions, searches and recordings' whole paths.
        model: The bundle whose detector redaction uses. By default the gallery's own.
        backend: "auto", or one of those that `Model` lists, such as "tensorrt", "cpu" or "openvino".
        precision: "auto", "fp32", "fp16" or "int8".
        hold: Keep its sightings from retention and the cap on size until a date, or for a time such as "90d".
        release: End the hold.
        reason: Why it is held, changed or exported, for the audit log.
    """
    added, removed = _ids(add), _ids(remove)
    if (redact or with_notes) and out is None:
        raise UsageError(f"{'Redaction' if redact else 'Keeping notes'} is for an export", "Give --out FILE.zip too.")
    if (note is not None or found_by) and not added:
        raise UsageError("A note or a search belongs to a sighting", "Give its id with --add.")
    if out is not None and Path(out).suffix.lower() != ".zip":
        raise UsageError(f"A case is a ZIP file, so give a name that ends in .zip, not {out}.")
    if hold is not None and release:
        raise UsageError("A case is either held or released", "Give --hold or --release, and not both.")
    reason = checked_reason(reason)
    new_hold, actor = None if hold is None else checked_hold(hold, reason or f"the case {name}"), Actor(reason=reason)
    with _opened(gallery) as galleries:
        book = Casebook(galleries, actor)
        if (cover := book.named(name)) is None:
            if not added and reference is None and notes is None:
                raise NoSuchCase(f"There is no case named {name!r}", "`dico-edge cases` lists them; --add makes one.")
            for sighting in added:
                book.home_of(sighting)  # A wrong id must leave no empty case behind.
            cover = book.create(name)
        if (rename, reference, notes) != (None, None, None):
            cover = book.change(cover, name=rename, reference=reference, notes=notes)
        if new_hold or release:
            book.set_hold(cover, new_hold)
        if delete:
            book.check_not_held(cover)
        book.remove(cover, removed)
        book.add(cover, added, note=note, found_by=found_by)
        if out is not None:
            from dico_edge.reports.cases import ExportOrder  # It loads FFmpeg.

            order = ExportOrder.of(cover, *book.contents(cover), redact=redact, with_notes=with_notes)
            with _detector_for(order, model, backend, precision) as detector:
                _export(order, Path(out), detector, actor)
        facts = book.facts(cover)
        if sites := facts["other_sites"]:
            log.warning("This is the case's part here. The page also reaches its parts at %s.", ", ".join(sites))
        if delete:
            book.delete(cover)
        return facts


def cases(gallery: Paths = defaults.GALLERY) -> list[CaseFacts]:
    """Every case, the newest first.

    Args:
        gallery: A gallery's folder, or several.
    """
    with _opened(gallery) as galleries:
        book = Casebook(galleries)
        return [book.facts(cover) for cover in book.covers()]


def zone(
    name: str | None = None,
    box: str | None = None,
    *,
    camera: str | None = None,
    remove: bool = False,
    gallery: PathLike = defaults.GALLERY,
) -> list[NamedZone]:
    """Name an area of a camera's frame to search by, or remove one. Returns all that are named.

    Args:
        name: The zone's name. With none they are only listed.
        box: "left,top,right,bottom" in fractions of the frame.
        camera: The camera whose frame it is.
        remove: Take the name away.
        gallery: The gallery's folder.
    """
    with _opened(gallery) as galleries:
        if name is not None and remove:
            areas.drop_zone(galleries, name)
        elif name is not None and box is not None and camera is not None:
            areas.name_zone(galleries, name, camera, box)
        elif (name, box, camera, remove) != (None, None, None, False):
            raise UsageError("A zone needs a name, a box and a camera", "Such as: door 0.1,0.2,0.3,0.9 --camera gate")
        return areas.named_zones(galleries)
