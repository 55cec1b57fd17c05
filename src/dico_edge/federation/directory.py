"""Finding which site holds a sighting. Ids follow from the footage, so they need no site to be unique."""

import threading
from collections.abc import Iterable, Mapping, Sequence

from dico_edge.federation.client import RemoteSite, SiteFault, answers_in, ask_all, faults_in

MOST_REMEMBERED = 100_000  # About 15 MB. One that has been forgotten costs a question to every site.


class SightingDirectory:
    """It remembers where each sighting was last found. Only the site decides whether a user may see it."""

    def __init__(self) -> None:
        self._sites: dict[str, str] = {}
        self._lock = threading.Lock()

    def remember(self, site: str, ids: Iterable[str]) -> None:
        with self._lock:
            if len(self._sites) > MOST_REMEMBERED:
                self._sites.clear()
            self._sites |= dict.fromkeys(ids, site)

    def likely_homes(self, sites: Mapping[str, RemoteSite], ids: Sequence[str]) -> list[RemoteSite]:
        """The sites to ask about some sightings: all of them, unless each sighting's is remembered."""
        known = {self._sites.get(each) for each in ids}
        return [site for name, site in sites.items() if name in known or (ids and not known <= sites.keys())]

    def look_up(
        self, sites: Mapping[str, RemoteSite], ids: Sequence[str]
    ) -> tuple[dict[str, tuple[str, str]], list[SiteFault]]:
        """By id, the site and camera of those that are found; and the faults of the sites that may hold others."""
        outcomes = ask_all(self.likely_homes(sites, ids), lambda site: site.survey(ids))()
        found: dict[str, tuple[str, str]] = {}
        for site, survey in answers_in(outcomes).items():
            self.remember(site, survey["sightings"])
            found |= {each: (site, seen["camera"]) for each, seen in survey["sightings"].items()}
        return found, [] if found.keys() >= set(ids) else faults_in(outcomes)

    def home_of(self, sites: Mapping[str, RemoteSite], sighting: str) -> RemoteSite | None:
        """None if no site has it. A site that is silent may have it, so its fault is raised."""
        if self._sites.get(sighting) not in sites and (faults := self.look_up(sites, [sighting])[1]):
            raise faults[0]
        return sites.get(self._sites.get(sighting, ""))
