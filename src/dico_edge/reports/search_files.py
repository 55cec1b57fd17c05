"""Writing a search's contact sheet, spreadsheet and clips, whether its hits are here or at other sites."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from dico_edge.base.files import write_file
from dico_edge.base.text import counted
from dico_edge.gallery.records import Pictures
from dico_edge.reports.spreadsheet import hits_csv
from dico_edge.searching.people import people_in
from dico_edge.searching.results import Hit, SearchResult
from dico_edge.searching.searcher import Searcher

log = logging.getLogger(__name__)


class PictureSource(Protocol):
    """Another site's server."""

    def pictures(self, sighting: str) -> Pictures: ...

    def clip_or_frame(self, sighting: str) -> tuple[str, bytes]: ...


@dataclass(frozen=True)
class SearchFiles:
    result: SearchResult
    searcher: Searcher | None
    sites: Mapping[str, PictureSource]
    user: str

    def _write(self, path: Path, content: bytes) -> None:
        write_file(path, content, noted_in=[each.path for each in self.searcher.galleries] if self.searcher else [])

    def _audit(self, kind: str, hits: Sequence[Hit], path: Path) -> None:
        if self.searcher:
            own = [hit for hit in hits if hit.site not in self.sites]
            self.searcher.audit_export(kind, own, self.user, to=str(path.resolve()))

    def write_sheet(self, path: Path, *, grouped: bool) -> None:
        """The audit log gets every sighting that is shown."""
        from dico_edge.reports.sheet import contact_sheet

        searcher, people, shown = self.searcher, self.result.people, {}

        def pictures_of(hit: Hit, sighting: str) -> Pictures:
            if site := self.sites.get(hit.site or ""):
                return site.pictures(sighting)
            assert searcher
            shown[sighting] = searcher.hit(sighting)
            return searcher.gallery_of(sighting).sightings.pictures(sighting)

        if people is None and searcher and not self.sites:
            people = people_in(searcher.galleries, self.result.hits)
        page = contact_sheet(self.result, people if grouped else None, pictures_of)
        self._audit("contact sheet", list(shown.values()), path)
        self._write(path, page.encode())
        log.info("Wrote %s.", path)

    def write_csv(self, path: Path) -> None:
        self._audit("csv", self.result.hits, path)
        self._write(path, hits_csv(self.result.hits))
        log.info("Wrote %s.", path)

    def write_clips(self, folder: Path) -> None:
        """Each hit's whole clip, or else its stored frame. Another site gives up to 20 s round the best view."""
        from dico_edge.reports.clips import clip_or_frame, file_stem

        self._audit("clips", self.result.hits, folder)
        for place, hit in enumerate(self.result.hits, start=1):
            if site := self.sites.get(hit.site or ""):
                suffix, content = site.clip_or_frame(hit.id)
            else:
                assert self.searcher
                suffix, content = clip_or_frame(self.searcher.gallery_of(hit.id), hit)
            self._write(folder / f"{file_stem(hit, place)}.{suffix}", content)
        log.info("Wrote %s to %s.", counted(len(self.result.hits), "clip"), folder)
