"""Passing a request about one sighting on to the site that holds it."""

import io
import json
from urllib.parse import quote

from fastapi import Request, Response

from dico_edge.federation.client import CUTTING_SECONDS, RemoteSite, SiteFault, with_site
from dico_edge.reports.casebook import Casebook
from dico_edge.server.visits import AsciiJson, Visit

_MEDIA = {".jpg": "image/jpeg", ".mp4": "video/mp4"}
_PASSED_ON = ("range", "content-type")
_PASSED_BACK = ("content-range", "accept-ranges")


def relayed(site: RemoteSite, request: Request, path: str, **options: object) -> Response:
    """A site's answer, as a picture, a video or JSON. Its own word for the type is not trusted with this origin."""
    kind, body = _MEDIA.get(path[-4:]), io.BytesIO()
    headers = {name: value for name in _PASSED_ON if (value := request.headers.get(name))}
    patient = site.within(CUTTING_SECONDS) if kind == "video/mp4" else site
    options = {"params": request.query_params.multi_items(), "headers": headers, **options}
    answer = patient.send(request.method, path, into=body, **options)
    if kind:
        kept = {name: answer.headers[name] for name in _PASSED_BACK if name in answer.headers}
        return Response(body.getvalue(), answer.status_code, kept, kind)
    try:
        return AsciiJson(with_site(json.loads(body.getvalue()), site.name), answer.status_code)
    except (ValueError, RecursionError):
        raise SiteFault(site.name, "refused", "gave an answer that cannot be read") from None


def home_elsewhere(visit: Visit, sighting: str) -> RemoteSite | None:
    if any(gallery.sightings.find(sighting) for gallery in visit.searcher.galleries):
        return None
    return visit.directory.home_of(visit.sites, sighting)


def answer_from_its_site(visit: Visit, request: Request, template: str, body: bytes) -> Response | None:
    """None if the request's sighting is here, or nowhere. `template` is the route's path."""
    names = request.path_params
    if (site := home_elsewhere(visit, names["sighting"])) is None:
        return None
    if "case" in names:
        Casebook(visit.searcher.galleries).get(names["case"])  # It may be past this user's cameras at another site.
    path = template.removeprefix("/api/").format(
        **{name: quote(value, safe="").replace(".", "%2E") for name, value in names.items()}
    )
    answer = relayed(site, request, path, content=body)
    if path.endswith(".mp4") and request.headers.get("range", "bytes=0-").startswith("bytes=0-"):
        kind = "preview" if "case" in names else "playback"
        home = visit.searcher.galleries[0]
        home.audit.record_reading("export", visit.user, kind=kind, sightings=[names["sighting"]], site=site.name)
    return answer
