"""The commands that find people, and keep what was found."""

import os
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from dico_edge import api, console
from dico_edge.api import defaults
from dico_edge.commands.options import (
    GALLERY,
    Backend,
    File,
    Galleries,
    Gallery,
    Json,
    Model,
    Precision,
    Reason,
    Sites,
    SiteTimeout,
    Text,
    Zone,
    show,
)
from dico_edge.federation.sites import USUAL_TIMEOUT_SECONDS
from dico_edge.searching.request import SearchRequest


def search(
    text: Annotated[Text, Argument(help='A description: "a woman in a red jacket".')] = None,
    footage: Annotated[list[Path] | None, Argument(help="Footage to index first, where it is new.")] = None,
    gallery: Galleries = None,
    like: Annotated[list[str] | None, Option(help="A sighting's id or a picture; may be repeated.")] = None,
    unlike: Annotated[list[str] | None, Option(help="The same, for somebody who has been ruled out.")] = None,
    top: Annotated[int, Option(help="How many people, or with --no-people how many hits.")] = SearchRequest.top,
    camera: Annotated[list[str] | None, Option(help="Only this camera; may be repeated.")] = None,
    since: Annotated[Text, Option(help="Such as '2026-12-25 14:00', 'yesterday 22:00' or '3h ago'.")] = None,
    until: Annotated[Text, Option(help="Like --since, with all of its day or minute.")] = None,
    between: Annotated[Text, Option(help="Hours of any day, such as 22:00-06:00.")] = None,
    timezone: Zone = None,
    explain: Annotated[bool, Option("--explain", help="Show which parts fit, and where each slot looked.")] = False,
    people: Annotated[
        bool | None, Option(help="One row for each person, with their route.  [default: unless --json or --clips]")
    ] = None,
    sort: Annotated[str, Option(help="score, time or latest. The last two need no description.")] = SearchRequest.sort,
    zone: Annotated[Text, Option(help="Only through this area: a name, or L,T,R,B in fractions of the frame.")] = None,
    direction: Annotated[Text, Option(help="Only those going left, right, up or down the frame.")] = None,
    box: Annotated[Text, Option(help="Where the person is in the --like picture, as L,T,R,B.")] = None,
    text_filters: Annotated[
        bool, Option(help="Filter by a time or camera that the description names, unless a flag gives one.")
    ] = SearchRequest.text_filters,
    reason: Reason = None,
    site: Sites = None,
    site_timeout: SiteTimeout = USUAL_TIMEOUT_SECONDS,
    thorough: Annotated[bool, Option("--thorough", help="Rescore the first hits with a larger model.")] = False,
    html: Annotated[File, Option(help="Write a contact sheet.")] = None,
    csv: Annotated[File, Option(help="Write the hits for a spreadsheet.")] = None,
    clips: Annotated[File, Option(help="Cut each hit into this folder.")] = None,
    model: Model = None,
    backend: Backend = defaults.BACKEND,
    precision: Precision = defaults.PRECISION,
    as_json: Json = False,
) -> None:
    """Find a described person."""
    paths = footage or []
    needs_no_words = like or sort != SearchRequest.sort
    if needs_no_words and text and os.path.exists(text):  # noqa: PTH110  Then the first word is footage too.
        paths, text = [Path(text), *paths], None
    if people is None and not (as_json or clips):  # Scripts count on one hit, and one clip, for each of --top.
        people = True
    result = api.search(
        text,
        paths,
        gallery=gallery or defaults.GALLERY,
        like=like,
        unlike=unlike or (),
        top=top,
        camera=camera or (),
        since=since,
        until=until,
        between=between,
        timezone=timezone,
        explain=explain,
        people=people,
        sort=sort,
        zone=zone,
        direction=direction,
        box=box,
        text_filters=text_filters,
        reason=reason,
        site=site or (),
        site_timeout=site_timeout,
        thorough=thorough,
        html=html,
        csv=csv,
        clips=clips,
        model=model,
        backend=backend,
        precision=precision,
    )
    show(result.as_json(), as_json, lambda _: console.hits(result, explain))


def case(
    name: Annotated[str, Argument(help="The case's name.")],
    gallery: Galleries = None,
    add: Annotated[list[str] | None, Option(help="A sighting's id; may be repeated.")] = None,
    remove: Annotated[list[str] | None, Option(help="The same, to take out.")] = None,
    note: Annotated[Text, Option(help="A note on each sighting of --add.")] = None,
    found_by: Annotated[str, Option(help="The search that found them, in words.")] = "",
    reference: Annotated[Text, Option(help="Such as a crime number.")] = None,
    notes: Annotated[Text, Option(help="Free text about the whole case.")] = None,
    rename: Annotated[Text, Option(help="Its new name.")] = None,
    out: Annotated[File, Option(help="Write a ZIP file of the report, clips, CSV and hashes.")] = None,
    redact: Annotated[bool, Option("--redact", help="In --out, blur everything but the subject.")] = False,
    with_notes: Annotated[bool, Option("--with-notes", help="With --redact, keep notes and whole paths.")] = False,
    delete: Annotated[bool, Option("--delete", help="Delete the case. Its sightings stay in the gallery.")] = False,
    hold: Annotated[Text, Option(help="Keep its sightings from retention until a date, or for such as 90d.")] = None,
    release: Annotated[bool, Option("--release", help="End the hold.")] = False,
    reason: Reason = None,
    model: Model = None,
    backend: Backend = defaults.BACKEND,
    precision: Precision = defaults.PRECISION,
    as_json: Json = False,
) -> None:
    """Make, change, show or export a case."""
    found = api.case(
        name,
        gallery or GALLERY,
        add=add or (),
        remove=remove or (),
        note=note,
        found_by=found_by,
        reference=reference,
        notes=notes,
        rename=rename,
        out=out,
        redact=redact,
        delete=delete,
        with_notes=with_notes,
        hold=hold,
        release=release,
        reason=reason,
        model=model,
        backend=backend,
        precision=precision,
    )
    show(found, as_json, (lambda _: console.say(f"Deleted the case {name}.")) if delete else console.case)


def cases(gallery: Galleries = None, as_json: Json = False) -> None:
    """List the cases."""
    found = api.cases(gallery or GALLERY)
    show({"cases": found}, as_json, lambda _: console.cases(found))


def zone(
    name: Annotated[Text, Argument(help="A name for search --zone.")] = None,
    box: Annotated[Text, Argument(help="L,T,R,B in fractions of the frame.")] = None,
    camera: Annotated[Text, Option(help="The camera whose frame it is.")] = None,
    remove: Annotated[bool, Option("--remove", help="Take the name away.")] = False,
    gallery: Gallery = GALLERY,
) -> None:
    """Name, list or remove areas of cameras' frames."""
    console.zones(api.zone(name, box, camera=camera, remove=remove, gallery=gallery))
