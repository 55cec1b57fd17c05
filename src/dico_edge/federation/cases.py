"""Cases that reach other sites. Each site keeps the part that holds its own sightings, under the case's id.

So a site's erasures, retention and audit log reach those entries just as they do its own cases'.
"""

import secrets
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any
from urllib.parse import quote

from dico_edge.base.times import iso
from dico_edge.federation.client import NO_SUCH_THING, RemoteSite, SiteFault, answers_in, ask_all, ask_each, faults_in
from dico_edge.federation.directory import SightingDirectory
from dico_edge.gallery.operator.cases import CaseHeader, Hold
from dico_edge.gallery.store import Gallery
from dico_edge.reports.case_editing import CaseEditor
from dico_edge.reports.casebook import CaseFacts, CorrectedRoute, KeptSighting, check_room, whole_routes


def _in_time_order(sightings: list[KeptSighting]) -> list[KeptSighting]:
    return sorted(sightings, key=lambda each: datetime.fromisoformat(each["time"] or "9000-01-01").timestamp())


class CasesAcrossSites(CaseEditor):
    """A change is made at the sites first, so that it is never shown as made while one of them lacks it."""

    def __init__(
        self, galleries: Sequence[Gallery], user: str, sites: Mapping[str, RemoteSite], directory: SightingDirectory
    ) -> None:
        super().__init__(galleries, user)
        self._sites, self._directory = sites, directory

    def _holders(self, case: str) -> list[str]:
        return sorted({site for gallery in self._galleries for site in gallery.cases.other_sites(case)})

    def parts_of(self, case: str) -> list[RemoteSite]:
        return [self._sites[name] for name in self._holders(self.get_any(case).id) if name in self._sites]

    def _tell_parts(self, case: str, method: str, action: str, **options: Any) -> None:
        def tell(site: RemoteSite) -> None:
            try:
                site.tell(method, f"cases/{case}{action}", **options)
            except SiteFault as fault:
                if fault.status != NO_SUCH_THING:  # The site has deleted its part, which the case's facts say.
                    raise

        ask_each(self.parts_of(case), tell)

    def share_cover(self, cover: CaseHeader, site: RemoteSite) -> None:
        """The site gets the case's name and reference, and not its notes."""
        site.tell("PUT", f"cases/{cover.id}", json={"name": cover.name, "reference": cover.reference})

    def _elsewhere(self, ids: Sequence[str]) -> list[str]:
        return [each for each in ids if not any(gallery.sightings.find(each) for gallery in self._galleries)]

    def _open_parts(self, cover: CaseHeader, found: Mapping[str, tuple[str, str]]) -> None:
        """Give the case a part at the site of each of some sightings."""
        for site, camera in set(found.values()):
            with self._galleries[0].cases.together():
                self.check_name_is_free(self._galleries[0], cover)
                self._galleries[0].cases.note_camera(cover, camera, site)
        homes = [self._sites[site] for site in {site for site, _ in found.values()}]
        ask_each(homes, lambda site: self.share_cover(cover, site))
        if hold := self.hold_of(cover):
            ask_each(homes, lambda site: site.tell("PUT", f"cases/{cover.id}/hold", json=_hold_body(hold)))

    def add(
        self, cover: CaseHeader, ids: Sequence[str], *, note: str | None = None, found_by: str = "", search: str = ""
    ) -> None:
        found, faults = self._directory.look_up(self._sites, self._elsewhere(ids))
        if faults:
            raise faults[0]
        own = [each for each in ids if each not in found]
        for each in own:
            self.home_of(each)
        if found or self._holders(cover.id):
            check_room(len({*ids, *(each["id"] for each in self.facts(cover)["sightings"])}))
        self._open_parts(cover, found)
        for site in {site for site, _ in found.values()}:
            theirs = [each for each in found if found[each][0] == site]
            texts = {"note": note, "found_by": found_by, "search": search}
            self._sites[site].tell("POST", f"cases/{cover.id}/sightings", json={"ids": theirs, **texts})
        super().add(cover, own, note=note, found_by=found_by, search=search)
        self._note_change(cover.id, kept=list(found))

    def _note_change(self, case: str, **detail: list[str]) -> None:
        """So that this site's log has it too, and other open pages read the case again."""
        if all(detail.values()):
            self._galleries[0].cases.note_change(case, self._user, **detail)

    def _part_holding(self, case: str, sighting: str) -> RemoteSite | None:
        home = self._directory.home_of(self._sites, sighting) if self._elsewhere([sighting]) else None
        return home if home in self.parts_of(case) else None

    def edit_note(self, case: str, sighting: str, note: str, was: str | None) -> None:
        if site := self._part_holding(self.get(case).id, sighting):
            site.tell("PATCH", f"cases/{case}/sightings/{quote(sighting, safe='')}", json={"note": note, "was": was})
            return self._note_change(case, noted=[sighting])
        super().edit_note(case, sighting, note, was)

    def remove(self, cover: CaseHeader, ids: Sequence[str]) -> None:
        for sighting in ids:
            if site := self._part_holding(cover.id, sighting):
                site.tell("DELETE", f"cases/{cover.id}/sightings/{quote(sighting, safe='')}")
                self._note_change(cover.id, removed=[sighting])
            else:
                super().remove(cover, [sighting])

    def set_taken_out(self, case: str, ids: Sequence[str], is_out: bool) -> None:
        if (theirs := self._elsewhere(ids)) and self.parts_of(self.get(case).id):
            self._tell_parts(case, "POST", "/take-out" if is_out else "/put-back", json={"ids": theirs})
            self._note_change(case, **{"taken_out" if is_out else "put_back": theirs})
        super().set_taken_out(case, ids, is_out)

    def correct_route(
        self, case: str, shown: Sequence[str], marks: Mapping[str, bool | None], routes: Sequence[str] = ()
    ) -> None:
        cover, theirs = self.get(case), self._elsewhere([*shown, *marks])
        found, faults = self._directory.look_up(self._sites, theirs)
        if faults:
            raise faults[0]
        self._open_parts(cover, found)
        if self.parts_of(case):
            members = {*shown, *(sighting for sighting, is_them in marks.items() if is_them)}
            known = [
                route["id"] for route in self.facts(cover, as_part=True)["routes"] if members & {*route["sightings"]}
            ]
            routes = [*routes, *known] or [secrets.token_hex(8)]
            self._tell_parts(case, "POST", "/routes", json={"shown": shown, "marks": marks, "routes": routes})
            self._note_change(case, marked=list(found))
        super().correct_route(case, shown, marks, routes)

    def set_hold(self, cover: CaseHeader, hold: Hold | None) -> None:
        """Whatever can be held is held, even if a site is away."""
        if hold is None:
            self._tell_parts(cover.id, "DELETE", "/hold")
            return super().set_hold(cover, None)
        super().set_hold(cover, hold)
        self._tell_parts(cover.id, "PUT", "/hold", json=_hold_body(hold))

    def set_aside(self, case: str) -> None:
        self.check_not_held(self.get_any(case))
        self._tell_parts(case, "POST", "/set-aside")
        super().set_aside(case)

    def restore(self, case: str) -> None:
        self._tell_parts(case, "POST", "/restore")
        super().restore(case)

    def delete(self, cover: CaseHeader) -> None:
        self.check_not_held(cover)
        self._tell_parts(cover.id, "DELETE", "")
        super().delete(cover)

    def facts(self, cover: CaseHeader, *, as_part: bool = False) -> CaseFacts:
        whole = super().facts(cover)
        outcomes = ask_all(self.parts_of(cover.id), lambda site: site.ask(CaseFacts, "GET", f"cases/{cover.id}"))()
        gone = "no longer has its part of this case"
        notices = {fault.site: gone if fault.status == NO_SUCH_THING else fault.why for fault in faults_in(outcomes)}
        notices |= {
            site: "is not one of this server's sites now" for site in whole["other_sites"] if site not in outcomes
        }
        whole["unreached"] = [
            f"The site {site} {why}, so its sightings are not shown." for site, why in notices.items()
        ]
        routes = self.routes(cover)
        for site, part in answers_in(outcomes).items():
            self._directory.remember(site, (each["id"] for each in (*part["sightings"], *part["taken_out"])))
            whole["sightings"] = _in_time_order(whole["sightings"] + part["sightings"])
            whole["taken_out"] = _in_time_order(whole["taken_out"] + part["taken_out"])
            whole["lost"] += part["lost"]
            routes += part["routes"]
            if whole["hold"] and not part["hold"]:
                whole["unreached"].append(f"The site {site} does not hold its sightings. Set the hold again.")
        joined: dict[str, CorrectedRoute] = {}
        for route in routes:
            known = joined.setdefault(route["id"], CorrectedRoute(id=route["id"], sightings=[], dismissed=[]))
            known["sightings"] += route["sightings"]
            known["dismissed"] += route["dismissed"]
        whole["routes"] = list(joined.values()) if as_part else whole_routes(joined.values())
        return whole


def _hold_body(hold: Hold) -> dict[str, str | None]:
    return {"until": iso(hold.until, "UTC"), "reason": hold.reason}
