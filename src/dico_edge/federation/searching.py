"""One search across several sites: survey them, give each its share of the request, and gather the answers."""

import base64
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path

import numpy as np

from dico_edge.base.errors import UsageError
from dico_edge.base.text import folded, printable
from dico_edge.base.times import zone_named
from dico_edge.federation.client import RemoteSite, SiteFault, answers_in, ask_all, faults_in, with_site
from dico_edge.federation.merging import merged, query_label
from dico_edge.federation.protocol import Survey, survey
from dico_edge.gallery.camera_limit import LOCAL_SITE, WHOLE_SITE, qualified
from dico_edge.gallery.errors import NoSuchSighting
from dico_edge.gallery.operator.audit import Actor
from dico_edge.imaging.pictures import own_pixels, read_picture, to_ppm
from dico_edge.searching.areas import parse_box
from dico_edge.searching.queries import decoding, read_upload
from dico_edge.searching.request import SearchRequest, Somebody
from dico_edge.searching.results import SearchResult
from dico_edge.searching.searcher import Searcher
from dico_edge.searching.text_filters import with_text_filters

# Of the time limit. A site that hangs must leave the others time to search, and us time to merge their answers.
SURVEY_SHARE, SEARCH_SHARE = 0.5, 0.95
THOROUGH_SECONDS = 120.0  # A site that has answered the survey may take this much longer over a second look.
_WHOLE_PICTURE = "0,0,1,1"  # As a box, it tells a site not to look for people in a crop.


def _matching(typed: str, names: Mapping[str, Sequence[str]]) -> set[tuple[str, str]]:
    """Each site and name that is meant. A bare name means it at every site, and SITE/NAME or SITE/* at one."""
    typed = printable(typed)
    known = [(site, name) for site, some in names.items() for name in some]
    spellings = {pair: (pair[1], qualified(*pair), qualified(pair[0], WHOLE_SITE)) for pair in known}
    exact = {pair for pair in known if typed in spellings[pair]}
    return exact or {pair for pair in known if folded(typed) in map(folded, spellings[pair])}


def _as_upload(given: Somebody, box: str | None = None) -> str | bytes:
    """A sighting's id as it is. Of a picture with a box, only the person leaves this machine."""
    from dico_edge.footage.track.crops import cut_out  # OpenCV would slow a text search's start.

    if isinstance(given, str):
        return given
    with decoding:
        if isinstance(given, bytes):
            pixels = read_upload(given)
        else:
            pixels = read_picture(given) if isinstance(given, Path) else own_pixels(given, "the picture to search by")
        if box is not None:
            return to_ppm(cut_out(pixels, np.array(parse_box(box))))
    return given if isinstance(given, bytes) else given.read_bytes() if isinstance(given, Path) else to_ppm(pixels)


@dataclass(frozen=True)
class _Plan:
    """What the surveys showed, and so what each site is to be asked."""

    request: SearchRequest
    surveys: dict[str, Survey]
    silent: list[SiteFault]

    def _named(self, kind: str, typed: str, names: Mapping[str, Sequence[str]]) -> set[tuple[str, str]]:
        """A name that no site has may be one of a site that is silent."""
        site = folded(typed.partition("/")[0]) if "/" in typed else None
        may_be_silent = any(site in (None, folded(fault.site)) for fault in self.silent)
        if not (found := _matching(typed, names)) and not may_be_silent:
            known = sorted(qualified(site, name) for site, some in names.items() for name in some)
            raise UsageError(f"There is no {kind} {typed[:100]!r}. There are: {', '.join(known[:30]) or 'none'}.")
        return found

    def _examples_for(self, site: str, given: Sequence[Somebody]) -> list[Somebody]:
        """A site that does not hold a sighting is given its best crop, since vectors stay where they are."""
        found: list[Somebody] = []
        for each in given:
            if not isinstance(each, str) or each in self.surveys[site]["sightings"]:
                found.append(each)
            elif not self.request.browses:
                crops = [
                    survey["sightings"][each]["crop"] for survey in self.surveys.values() if each in survey["sightings"]
                ]
                found += [base64.b64decode(crop) for crop in crops[:1] if crop]
        return found

    def check_examples(self) -> None:
        """Somebody who was ruled out at a site that is silent can be passed over, but not somebody to look like."""
        for each in (*self.request.like, *(() if self.silent else self.request.unlike)):
            if isinstance(each, str) and not any(each in found["sightings"] for found in self.surveys.values()):
                raise self.silent[0] if self.silent else NoSuchSighting(f"No site has a sighting {each[:100]}.")

    def shares(self) -> dict[str, SearchRequest]:
        """By site. One with no camera that the filters take is left out."""
        request, zone = self.request, self.request.zone
        cameras = {site: [each["camera"] for each in found["cameras"]] for site, found in self.surveys.items()}
        wanted = {pair for typed in request.camera for pair in self._named("camera", typed, cameras)}
        zones = None
        if zone and "," not in zone:
            names = {site: [each["name"] for each in found["zones"]] for site, found in self.surveys.items()}
            zones = dict(self._named("zone", zone, names))
        is_cropped, shares = request.box or all(isinstance(each, str) for each in request.like), {}
        for site in self.surveys:
            own = sorted(camera for at, camera in wanted if at == site)
            if not cameras[site] or (request.camera and not own) or (zones is not None and site not in zones):
                continue
            like, unlike = self._examples_for(site, request.like), self._examples_for(site, request.unlike)
            box = _WHOLE_PICTURE if is_cropped and sum(isinstance(each, bytes) for each in like) == 1 else None
            area = zone if zones is None else zones[site]
            shares[site] = replace(
                request, like=like, unlike=unlike, box=box, camera=own, zone=area, text_filters=False
            )
        return shares

    def silent_among_wanted(self) -> list[SiteFault]:
        """A site that the filters leave out by name is not missed."""
        typed = [folded(each).partition("/") for each in self.request.camera]
        is_by_site = typed and all(slash and site in map(folded, self._sites()) for site, slash, _ in typed)
        return [
            fault for fault in self.silent if not is_by_site or any(folded(fault.site) == each[0] for each in typed)
        ]

    def _sites(self) -> list[str]:
        return [*self.surveys, *(fault.site for fault in self.silent)]


def _on_other_models(shares: Mapping[str, SearchRequest], surveys: Mapping[str, Survey]) -> list[SiteFault]:
    """Scores of two models cannot be ranked together. This server's own model stands, or else the commonest."""
    models = {site: surveys[site]["fingerprint"] for site, share in shares.items() if not share.browses}
    usual = models.get(LOCAL_SITE) or next(iter(Counter(models.values()).most_common(1)), [None])[0]
    why = "is on another model, so its people cannot be ranked with the rest. Search its cameras by themselves"
    return [SiteFault(site, "other_model", why) for site, model in models.items() if model != usual]


def _search_at(site: RemoteSite, request: SearchRequest) -> SearchResult:
    fields = dict(vars(request))
    pictures = {}
    for name in ("like", "unlike"):
        pictures[name] = [base64.b64encode(each).decode() for each in fields[name] if isinstance(each, bytes)]
        fields[name] = [each for each in fields[name] if isinstance(each, str)]
    fields["q"] = (text := fields.pop("text")) and printable(text)
    query = {name: value for name, value in fields.items() if value is not None}
    return site.search(query, pictures)


def search_sites(
    request: SearchRequest,
    sites: Mapping[str, RemoteSite],
    searcher: Searcher | None,
    actor: Actor,
    *,
    most_explained: int | None = None,
) -> SearchResult:
    """Rank the people of some sites, and of this machine's galleries if it has any, as one gallery would."""
    began, galleries = time.monotonic(), searcher.galleries if searcher else []
    like, unlike = [_as_upload(each, request.box) for each in request.like], list(map(_as_upload, request.unlike))
    ids, crops = [each for each in (*like, *unlike) if isinstance(each, str)], not request.browses
    hurried = [site.within(SURVEY_SHARE * site.seconds) for site in sites.values()]
    outcomes = ask_all(hurried, lambda site: site.survey(ids, crops=crops))()
    surveys = ({LOCAL_SITE: survey(galleries, ids, crops=crops)} if galleries else {}) | answers_in(outcomes)

    zones = {zone for found in surveys.values() for zone in found["time_zones"]}
    zone = zone_named(request.timezone or (min(zones) if len(zones) == 1 else None))
    cameras = {each["camera"] for found in surveys.values() for each in found["cameras"]}
    from_text = with_text_filters(request, cameras, lambda: datetime.now(zone))
    plan = _Plan(replace(from_text.request, like=like, unlike=unlike), surveys, faults_in(outcomes))
    plan.check_examples()
    shares = plan.shares()
    faults = plan.silent_among_wanted() + _on_other_models(shares, surveys)
    shares = {site: share for site, share in shares.items() if all(fault.site != site for fault in faults)}

    spare = (THOROUGH_SECONDS if request.thorough else 0) - (time.monotonic() - began)
    asked = [sites[name].within(SEARCH_SHARE * sites[name].seconds + spare) for name in shares if name in sites]
    pending, answers = ask_all(asked, lambda site: _search_at(site, shares[site.name])), {}
    actor = Actor(actor, **actor.context, sites=", ".join(shares), asked=query_label(request))
    if searcher and LOCAL_SITE in shares:
        own = searcher.search(shares[LOCAL_SITE], actor, most_explained=most_explained)
        answers[LOCAL_SITE] = at_site(own, LOCAL_SITE)
    results = pending()
    answers |= answers_in(results)
    if not answers and results and all(fault.status == 400 for fault in faults_in(results)):
        raise UsageError(faults_in(results)[0].why.removeprefix("refused: ") + ".")
    people = {each: seen["person"] for found in surveys.values() for each, seen in found["sightings"].items()}
    result = merged(
        request, from_text, answers, faults + faults_in(results), people, searcher.arrivals() if searcher else 0
    )
    if LOCAL_SITE not in shares:
        filters = {name: getattr(plan.request, name) for name in ("since", "until", "between", "zone", "direction")}
        filters = {name: value for name, value in (filters | {"cameras": list(plan.request.camera)}).items() if value}
        for gallery in galleries:
            gallery.audit.record_reading("search", actor, query=result.query, hits=len(result.hits), **filters)
    return result


def at_site(result: SearchResult, site: str) -> SearchResult:
    for hit in result.hits:
        hit.site = site
    for person in result.people or ():
        person.route = with_site(person.route, site)
    return replace(result, coverage=with_site(result.coverage, site))
