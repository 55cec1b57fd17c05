"""Changes to a case that several people can make at once, repeat safely and undo. The page makes its changes so."""

import secrets
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from itertools import count

from dico_edge.base.errors import DicoError, UsageError
from dico_edge.gallery.operator.cases import CaseHeader
from dico_edge.reports.casebook import Casebook, NoSuchCase, check_room, checked_text


class EditConflict(DicoError):
    """Somebody else changed a text after this edit of it began."""


def _check_unchanged(field: str, stored: str, was: str | None, text: str) -> None:
    """`was` is the text that the editor started from. With None, the edit overwrites whatever is stored."""
    if was is not None and stored not in (checked_text(field, was), checked_text(field, text)):
        raise EditConflict("Somebody else changed this while you were typing.")


class CaseEditor(Casebook):
    @contextmanager
    def _editing(self, case: str) -> Iterator[CaseHeader]:
        """Read the case and change it in one transaction for each gallery that holds a part of it."""
        with ExitStack() as stack:
            for gallery in self._galleries:
                if any(cover.id == case for cover in gallery.cases.covers()):
                    stack.enter_context(gallery.cases.together())
            yield self.get(case)

    def edit(self, case: str, texts: Mapping[str, str | None], was: Mapping[str, str]) -> None:
        """Change the name, reference or notes, unless one of them is no longer what `was` says."""
        with self._editing(case) as cover:
            for field, text in texts.items():
                if text is not None:
                    _check_unchanged(field, getattr(cover, field), was.get(field), text)
            self.change(cover, **texts)

    def edit_note(self, case: str, sighting: str, note: str, was: str | None) -> None:
        """A sighting that was taken out stays out, and has the new note if it is put back."""
        with self._editing(case) as cover:
            held = [*self.contents(cover)[0], *self.contents(cover, taken_out=True)[0]]
            if (kept := next((each for each in held if each.entry.sighting.id == sighting), None)) is None:
                raise UsageError("That sighting is no longer in the case.")
            _check_unchanged("note", kept.entry.note, was, note)
            kept.gallery.cases.set_note(case, sighting, checked_text("note", note), self._user)

    def set_taken_out(self, case: str, ids: Sequence[str], is_out: bool) -> None:
        """Take sightings or notices of lost ones out, or put them back. Ids that the case lacks are passed over."""
        with self._editing(case) as cover:
            for gallery in self._galleries:
                kept, lost = gallery.cases.contents(case, taken_out=not is_out)
                for sighting in {*(each.sighting.id for each in kept), *(each.sighting for each in lost)} & {*ids}:
                    gallery.cases.set_taken_out(case, sighting, is_out, self._user)
            check_room(len(self.contents(cover)[0]))

    def correct_route(
        self, case: str, shown: Sequence[str], marks: Mapping[str, bool | None], routes: Sequence[str] = ()
    ) -> None:
        """Store corrections to the route that holds any of the sightings in `shown`, or to a new route.

        Those of `shown` that have no mark yet are marked as the route's person. Routes that come to share a
        sighting become one. A sighting that has been erased is passed over. `routes` are the ids under which other
        sites know the route, of which the first is kept.
        """
        with self._editing(case) as cover:
            members = {*shown, *(sighting for sighting, is_them in marks.items() if is_them)}
            stored = [mark for gallery in self._galleries for mark in gallery.cases.marks(case)]
            known = (mark.route for mark in stored if mark.is_them and mark.sighting in members)
            routes = list(dict.fromkeys([*routes, *known]))
            route, *others = routes or [secrets.token_hex(8)]
            marked = {mark.sighting for mark in stored if mark.route in routes}
            changes = {**{sighting: True for sighting in shown if sighting not in marked}, **marks}
            for gallery in self._galleries:
                if any(mark.route in others for mark in gallery.cases.marks(case)):
                    gallery.cases.merge_routes(case, route, others)
                if own := {each: mark for each, mark in changes.items() if gallery.sightings.find(each)}:
                    self.check_name_is_free(gallery, cover)
                    gallery.cases.mark(cover, route, own, self._user)

    def set_aside(self, case: str) -> None:
        """Delete a case so that `restore` can bring it back."""
        self.check_not_held(self.get_any(case))
        for gallery in self._galleries:
            if any(cover.id == case for cover in gallery.cases.covers()):
                gallery.cases.set_aside(case, self._user)

    def restore(self, case: str) -> None:
        """If another case has taken its name meanwhile, it comes back with a number after its own."""
        name = wanted = self.get_any(case).name
        taken, numbers = {cover.name for cover in self.covers() if cover.id != case}, count(2)
        while name in taken:
            name = f"{wanted[:190]} ({next(numbers)})"
        for gallery in self._galleries:
            if any(cover.id == case for cover in gallery.cases.covers(deleted=True)):
                gallery.cases.restore(case, name, self._user)

    def get_any(self, case: str) -> CaseHeader:
        """A case, whether or not it has been set aside."""
        try:
            return self.get(case)
        except NoSuchCase:
            if found := next((cover for cover in self.covers(deleted=True) if cover.id == case), None):
                return found
            raise
