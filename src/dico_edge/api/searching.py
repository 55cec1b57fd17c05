"""The commands that search galleries."""

import os
from collections.abc import Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import cast

from dico_edge.api import defaults
from dico_edge.api.loading import model_for, open_search
from dico_edge.base.errors import UsageError, require
from dico_edge.base.files import PathLike, Paths, as_paths
from dico_edge.federation.sites import USUAL_TIMEOUT_SECONDS, NamedSites, check_timeout, sites_named
from dico_edge.gallery.camera_limit import NO_LIMIT
from dico_edge.gallery.operator.audit import Actor
from dico_edge.gallery.store import is_gallery
from dico_edge.imaging.pictures import Picture
from dico_edge.indexing.options import IndexOptions
from dico_edge.reports.search_files import SearchFiles
from dico_edge.runtime.model import Model
from dico_edge.searching.request import SearchRequest, Somebody
from dico_edge.searching.results import SearchResult
from dico_edge.team.policy import check_search, checked_reason

People = PathLike | Picture | Sequence[PathLike | Picture]


def search(
    text: str | None = None,
    footage: Paths = (),
    *,
    gallery: Paths = defaults.GALLERY,
    like: People | None = None,
    unlike: People = (),
    top: int = SearchRequest.top,
    camera: str | Sequence[str] = SearchRequest.camera,
    since: str | None = None,
    until: str | None = None,
    between: str | None = None,
    timezone: str | None = None,
    explain: bool = SearchRequest.explain,
    people: bool | None = None,
    sort: str = SearchRequest.sort,
    zone: str | None = None,
    direction: str | None = None,
    box: str | None = None,
    text_filters: bool = SearchRequest.text_filters,
    thorough: bool = SearchRequest.thorough,
    html: PathLike | None = None,
    csv: PathLike | None = None,
    clips: PathLike | None = None,
    model: PathLike | Model | None = None,
    backend: str = defaults.BACKEND,
    precision: str = defaults.PRECISION,
    reason: str | None = None,
    site: NamedSites = (),
    site_timeout: float = USUAL_TIMEOUT_SECONDS,
) -> SearchResult:
    """Rank sightings by a description, by their likeness to somebody, or by both.

    Args:
        text: A description, such as "a woman in a red jacket".
        footage: Files or folders to index into the first gallery beforehand, where they are new.
        gallery: A gallery's folder, or several of one model, which are ranked together.
        like: A sighting's id, a picture's path, an RGB array of uint8 or a PIL image, or a list of any of them, with
            `text` or without.
        unlike: The same, for people who have been ruled out. Browsing takes ids alone, and leaves those people out.
        top: How many hits to give, or with `people` how many people.
        camera: Only this camera, or these.
        since: The period's start, such as "2026-12-25 14:00", "yesterday 22:00" or "3h ago".
        until: The period's end. It takes in its whole day, minute or second. A time alone is the next after `since`.
        between: Hours of any day, such as "22:00-06:00".
        timezone: The zone of times that give none. By default the recordings' own, else this machine's.
        explain: Fill in each hit's `slots`, or with `people` those of each person's best.
        people: Also give `people`, each with their route. The contact sheet groups by person unless this is False.
        sort: "score", "time" (the earliest first) or "latest". The last two order the best hits, or with no
            description or likeness browse every sighting. Undated ones come last.
        zone: Only those who pass through an area: a zone's name, or "left,top,right,bottom" in fractions of the frame.
        direction: Only those who go "left", "right", "up" or "down" the frame, within `zone` if there is one.
        box: Where the person is in the one picture of `like`, written as a zone is.
        text_filters: Filter by a time or a camera that `text` names, such as "at the gate yesterday", unless another
            argument gives one.
        thorough: Rescore the first hits with a larger model, which is downloaded and built at its first use.
        html: Where to write a contact sheet.
        csv: Where to write the hits for a spreadsheet.
        clips: A folder to cut each hit into.
        model: A bundle, or a `Model` to keep warm between searches. By default the gallery's own.
        backend: "auto", or one of those that `Model` lists, such as "tensorrt", "cpu" or "openvino".
        precision: "auto", "fp32", "fp16" or "int8".
        reason: Why, for the audit log. A site may require one.
        site: Other sites' servers to search too, each as "NAME=URL" or by a mapping, with its token in the variable
            DICO_EDGE_TOKEN_NAME. No gallery is then needed here.
        site_timeout: How many seconds to wait for them. One that takes longer is named in the coverage.
    """
    request = SearchRequest(
        text=text,
        like=_people(() if like is None else like),
        unlike=_people(unlike),
        top=top,
        camera=[camera] if isinstance(camera, str) else camera,
        since=since,
        until=until,
        between=between,
        timezone=timezone,
        explain=explain,
        people=bool(people),
        sort=sort,
        zone=zone,
        direction=direction,
        box=box,
        text_filters=text_filters,
        thorough=thorough,
    )
    if html and Path(html).exists() and Path(html).suffix.lower() not in (".html", ".htm"):
        raise UsageError(f"--html would overwrite {html}. Give a name that ends in .html.")
    if csv and Path(csv).exists() and Path(csv).suffix.lower() != ".csv":
        raise UsageError(f"--csv would overwrite {csv}. Give a name that ends in .csv.")
    actor, addresses = Actor(reason=checked_reason(reason)), sites_named(site)
    check_timeout(site_timeout)
    with ExitStack() as stack:
        if paths := as_paths(footage):
            from dico_edge.indexing.running import index_footage

            home = as_paths(gallery)[0]

            def load() -> Model:
                nonlocal model
                if not isinstance(model, Model):
                    model = stack.enter_context(model_for(home, model, backend, precision))
                return model

            options = IndexOptions(timezone=timezone, only_new=True)
            index_footage(paths, home, load, options, options.labeller())
        searcher, sites = None, {}
        if not addresses or gallery != defaults.GALLERY or is_gallery(defaults.GALLERY):
            searcher = stack.enter_context(open_search(gallery, model=model, backend=backend, precision=precision))
            check_search(searcher.galleries, text, actor)
        if searcher and not addresses:
            result = searcher.search(request, actor)
        else:
            require("server", "httpx")
            from dico_edge.federation.client import SiteConnections
            from dico_edge.federation.searching import search_sites

            sites = stack.enter_context(closing(SiteConnections(addresses, site_timeout))).open_to(actor, NO_LIMIT)
            result = search_sites(request, sites, searcher, actor)
        files = SearchFiles(result, searcher, sites, actor)
        if html:
            files.write_sheet(Path(html), grouped=people is not False)
        if csv:
            files.write_csv(Path(csv))
        if clips:
            files.write_clips(Path(clips))
        return result


def _people(given: People) -> list[Somebody]:
    is_list = isinstance(given, Sequence) and not isinstance(given, str | bytes)
    return [_picture_or_id(each) for each in cast(Sequence, given if is_list else [given])]


def _picture_or_id(given: PathLike | Picture) -> Somebody:
    if not isinstance(given, str | os.PathLike):
        return given
    path = Path(given)
    return path if path.suffix or path.exists() else str(given)
