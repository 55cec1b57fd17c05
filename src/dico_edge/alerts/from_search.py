"""Turning a search into an alert of the inbox."""

from dataclasses import dataclass, replace

from dico_edge.alerts.rules import INBOX_COOLDOWN_SECONDS, AlertRule
from dico_edge.base.errors import UsageError
from dico_edge.base.files import key_of
from dico_edge.base.text import printable
from dico_edge.gallery.errors import NotWritable
from dico_edge.gallery.operator.alert_photos import AlertPhoto
from dico_edge.gallery.operator.audit import PATIENCE_SECONDS
from dico_edge.gallery.store import Gallery
from dico_edge.searching.areas import box_text
from dico_edge.searching.request import SearchRequest
from dico_edge.searching.searcher import Searcher

NAME_PREFIX = "search-"


@dataclass(frozen=True)
class SearchAlert:
    """Its name follows from what it looks for, so that the same search always gives the same alert."""

    rule: AlertRule
    photo: AlertPhoto | None

    @staticmethod
    def of(searcher: Searcher, request: SearchRequest) -> "SearchAlert":
        """The request has one photo at most. Its period is left out, since an alert is about what is still to come."""
        read, chosen = searcher.filters(request)
        like, unlike = (
            tuple(sorted({each for each in given if isinstance(each, str)})) for given in (request.like, request.unlike)
        )
        examples = searcher.query(request).like  # It also checks that each sighting exists.
        photos = [example.embedding for example in examples if example.name not in like]
        if not (read.text or examples):
            raise UsageError("To keep watching, first search by a description, a photo or a sighting.")
        if (own := searcher.galleries[0].limit.cameras_at()) == frozenset():
            raise UsageError("You have no camera on this server to watch.")
        rule = AlertRule(
            "unnamed",
            printable(read.text) if read.text else None,
            like=like,
            unlike=unlike,
            photo=bool(photos),
            cameras=tuple(sorted(chosen.cameras or own or ())),
            zone=box_text(chosen.area.box) if chosen.area and request.zone else None,
            direction=request.direction,
            between=read.between or None,
            timezone=(request.timezone or None) if read.between else None,
            cooldown=INBOX_COOLDOWN_SECONDS,
            mqtt=False,
            inbox=True,
            thorough=request.thorough,
        )
        name = NAME_PREFIX + key_of(rule.text, rule.terms, [each.vectors.round(3).tolist() for each in photos])
        photo = AlertPhoto(searcher.model.manifest.fingerprint, photos[0]) if photos else None
        return SearchAlert(replace(rule, name=name), photo)

    def save(self, searcher: Searcher, expires: float, user: str | None) -> None:
        """Into each gallery that can be written and holds any of its sightings. Saving it again switches it on."""
        like, failures = self.rule.like, []
        galleries = [each for each in searcher.galleries if not like or any(map(each.sightings.find, like))]
        for gallery in galleries:
            try:
                self._save_in(gallery, expires, user)
            except NotWritable as error:
                # An archive may well be read-only. A gallery that is being watched must have the alert.
                if gallery.overview.is_alerting():
                    raise
                failures.append(error)
        if len(failures) == len(galleries):
            raise failures[0] if failures else searcher.galleries[0].sightings.missing(like[0])

    def _save_in(self, gallery: Gallery, expires: float, user: str | None) -> None:
        rule = self.rule
        with gallery.waiting_at_most(5 * PATIENCE_SECONDS), gallery.changing():
            number = gallery.alerts.add(rule.text, None, rule.name, rule.terms, expires=expires, user=user)
            gallery.alerts.set_paused(number, False, user)
            if self.photo:
                gallery.alerts.photos.put(number, self.photo)
