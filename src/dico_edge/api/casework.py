"""The commands that keep what an investigation has found: cases, and named zones."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from dico_edge.api import defaults
from dico_edge.base.errors import UsageError
from dico_edge.base.files import PathLike, Paths, as_paths, new_file
from dico_edge.gallery.query.zones import NamedZone
from dico_edge.gallery.store import Gallery
from dico_edge.reports.casebook import Casebook, CaseFacts, NoSuchCase
from dico_edge.searching import areas

log = logging.getLogger(__name__)


@contextmanager
def _opened(gallery: Paths) -> Iterator[list[Gallery]]:
    with ExitStack() as stack:
        paths = dict.fromkeys(Path(path).resolve() for path in as_paths(gallery))
        yield [stack.enter_context(Gallery(path)) for path in paths]


def _ids(given: str | Sequence[str]) -> list[str]:
    return [given] if isinstance(given, str) else list(dict.fromkeys(given))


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
        redact: In `out`, blur everything but the subject of each sighting.
        delete: Delete the case, after any export. Its sightings stay in the gallery.
    """
    added, removed = _ids(add), _ids(remove)
    if redact and out is None:
        raise UsageError("Redaction is for an export", "Give --out FILE.zip too.")
    if (note is not None or found_by) and not added:
        raise UsageError("A note or a search belongs to a sighting", "Give its id with --add.")
    if out is not None and Path(out).suffix.lower() != ".zip":
        raise UsageError(f"A case is a ZIP file, so give a name that ends in .zip, not {out}.")
    with _opened(gallery) as galleries:
        book = Casebook(galleries)
        if (cover := book.named(name)) is None:
            if not added and reference is None and notes is None:
                raise NoSuchCase(f"There is no case named {name!r}", "`dico-edge cases` lists them; --add makes one.")
            for sighting in added:
                book.home_of(sighting)  # A wrong id must leave no empty case behind.
            cover = book.create(name)
        if (rename, reference, notes) != (None, None, None):
            cover = book.change(cover, name=rename, reference=reference, notes=notes)
        book.remove(cover, removed)
        book.add(cover, added, note=note, found_by=found_by)
        if out is not None:
            from dico_edge.reports.cases import write_case  # It loads FFmpeg.

            folders = [each.path for each in galleries]
            with new_file(Path(out), noted_in=folders) as scratch, scratch.open("wb") as target:
                made = write_case(cover, *book.contents(cover), target, redact=redact, to=str(Path(out).resolve()))
            for warning in made.warnings:
                log.warning("%s", warning)
            log.info("Wrote %s.", out)
        facts = book.facts(cover)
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
