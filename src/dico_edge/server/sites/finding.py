"""Searches, cameras, routes and single sightings, across sites."""

import json
from collections.abc import Callable, Coroutine, Sequence
from datetime import datetime
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Query, Request, Response
from starlette.concurrency import run_in_threadpool

from dico_edge.base.text import printable
from dico_edge.federation.client import RemoteSite, answers_in, ask_all, ask_each, faults_in, with_site
from dico_edge.federation.protocol import survey
from dico_edge.federation.searching import SURVEY_SHARE, search_sites
from dico_edge.gallery.camera_limit import LOCAL_SITE, qualified
from dico_edge.server import searches, sightings
from dico_edge.server.admin import erasing
from dico_edge.server.schemas import Ids, Rejoining, Route, Split, SplitOff, Zone
from dico_edge.server.searches import MOST_EXPLAINED, Photo, SearchParameters
from dico_edge.server.sites.relaying import answer_from_its_site, home_elsewhere, relayed
from dico_edge.server.visits import AsciiJson, Visit, Visiting, api_router
from dico_edge.team.policy import check_search

router = api_router(include_in_schema=False)
Asked = Annotated[SearchParameters, Depends()]


def _search(visit: Visit, asked: SearchParameters, *photos: bytes) -> Response:
    if not visit.has_sites:
        return asked.answer(visit, *photos)
    request = asked.request(*photos)
    check_search(visit.searcher.galleries, request.text, visit.user)
    result = search_sites(request, visit.sites, visit.searcher, visit.user, most_explained=MOST_EXPLAINED)
    for hit in result.hits:
        if hit.site in visit.sites:
            visit.directory.remember(str(hit.site), [hit.id])
    return AsciiJson(result.as_json())


@router.get("/search")
def search(visit: Visiting, asked: Asked) -> Response:
    return _search(visit, asked)


@router.post("/search")
def search_by_photo(visit: Visiting, asked: Asked, photo: Photo) -> Response:
    return _search(visit, asked, photo)


@router.get("/cameras")
def cameras(visit: Visiting) -> Response:
    """A zone's name gains its site, since sites name their zones apart."""
    if not visit.has_sites:
        return AsciiJson(searches.cameras(visit))
    hurried = [site.within(SURVEY_SHARE * site.seconds) for site in visit.sites.values()]
    surveys = {LOCAL_SITE: with_site(survey(visit.searcher.galleries), LOCAL_SITE)}
    surveys |= answers_in(ask_all(hurried, RemoteSite.survey)())
    zones = [zone | {"name": qualified(site, zone["name"])} for site, each in surveys.items() for zone in each["zones"]]
    return AsciiJson({"cameras": [camera for each in surveys.values() for camera in each["cameras"]], "zones": zones})


@router.get("/cameras/frame.jpg")
def view_of(request: Request, visit: Visiting, camera: str) -> Response:
    site, name = visit.split_name(camera)
    return (
        relayed(site, request, "cameras/frame.jpg", params={"camera": name}) if site else searches.view_of(visit, name)
    )


@router.post("/zones")
def name_zone(request: Request, visit: Visiting, zone: Zone) -> Response:
    site, camera = visit.split_name(zone.camera)
    own = Zone(name=visit.split_name(zone.name)[1], camera=camera, box=zone.box)
    return relayed(site, request, "zones", json=own.model_dump()) if site else AsciiJson(searches.name_zone(visit, own))


@router.delete("/zones")
def drop_zone(request: Request, visit: Visiting, name: str) -> Response:
    site, own = visit.split_name(name)
    return relayed(site, request, "zones", params={"name": own}) if site else AsciiJson(searches.drop_zone(visit, own))


def _not_here(visit: Visit, ids: Sequence[str]) -> list[str]:
    return sightings.gone(visit, Ids(ids=list(ids)))


def _moment(seen: Any) -> float:
    return datetime.fromisoformat(seen["time"] or "9000-01-01").timestamp()


@router.get("/route")
def route(
    visit: Visiting, ids: Annotated[list[str], Query(alias="id")], without: Annotated[list[str] | None, Query()] = None
) -> Response:
    """Nobody is linked from one site to another, so a route has several only where an operator has joined them."""
    own, theirs = sightings.route(visit, ids, without), _not_here(visit, ids)
    if not (theirs and visit.sites):
        return own
    found, faults = visit.directory.look_up(visit.sites, theirs)
    if faults:
        raise faults[0]
    homes, whole = [visit.sites[site] for site in {site for site, _ in found.values()}], json.loads(bytes(own.body))
    query = {"id": list(found), "without": list(map(printable, without or []))}
    for site, part in ask_each(homes, lambda site: site.ask(Route, "GET", "route", params=query)).items():
        visit.directory.remember(site, (seen["id"] for seen in part["sightings"]))
        whole = {name: whole[name] + dict(part)[name] for name in whole}
    for name in ("sightings", "route"):
        whole[name].sort(key=_moment)
    return AsciiJson(whole)


@router.post("/gone")
def gone(visit: Visiting, asked: Ids) -> list[str]:
    """While a site that may hold a sighting is silent, that sighting is not said to have gone."""
    theirs = _not_here(visit, asked.ids)
    outcomes = ask_all(visit.directory.likely_homes(visit.sites, theirs), lambda site: site.survey(theirs))()
    found, silent = answers_in(outcomes).values(), {fault.site for fault in faults_in(outcomes)}
    return [
        each
        for each in theirs
        if not any(each in survey["sightings"] for survey in found)
        and not any(site.name in silent for site in visit.directory.likely_homes(visit.sites, [each]))
    ]


@router.post("/missing")
def missing(visit: Visiting, asked: Ids) -> Response:
    return sightings.missing(visit, Ids(ids=gone(visit, asked)))


@router.post("/split")
def split(visit: Visiting, wrong: Split) -> SplitOff:
    site = home_elsewhere(visit, wrong.ids[0])
    return site.ask(SplitOff, "POST", "split", json=wrong.model_dump()) if site else sightings.split(visit, wrong)


@router.post("/rejoin")
def rejoin(visit: Visiting, sides: Rejoining) -> SplitOff:
    site = home_elsewhere(visit, sides.ids[0])
    return site.ask(SplitOff, "POST", "rejoin", json=sides.model_dump()) if site else sightings.rejoin(visit, sides)


@router.post("/erase")
def erase(visit: Visiting, wanted: erasing.ErasureRequest) -> erasing.Erased:
    """A site erases only if this server's token there is an admin's."""
    found, faults = visit.directory.look_up(visit.sites, _not_here(visit, wanted.ids))
    if faults:
        raise faults[0]
    count = erasing.erase(visit, wanted)["erased"]
    for site in sorted({site for site, _ in found.values()}):
        ids = [each for each in found if found[each][0] == site]
        body = {"ids": ids, "even_if_held": wanted.even_if_held}
        count += (erased := visit.sites[site].ask(erasing.Erased, "POST", "erase", json=body)["erased"])
        visit.searcher.galleries[0].audit.record_reading("erase", visit.user, sightings=erased, ids=ids, site=site)
    return erasing.Erased(erased=count)


def _in_front_of(plain: Any) -> Callable[[Request, Visit], Coroutine[Any, Any, Response]]:
    answer = plain.get_route_handler()

    async def relay(request: Request, visit: Visiting) -> Response:
        body = await request.body()
        return await run_in_threadpool(answer_from_its_site, visit, request, plain.path, body) or await answer(request)

    return relay


def relays_for(*routers: APIRouter) -> APIRouter:
    """For each route that names a sighting, one that first sees whether another site holds it."""
    relays = api_router(include_in_schema=False)
    for plain in (each for router in routers for each in router.routes if "{sighting}" in getattr(each, "path", "")):
        route: Any = plain
        relays.add_api_route(route.path.removeprefix("/api"), _in_front_of(route), methods=list(route.methods))
    return relays
