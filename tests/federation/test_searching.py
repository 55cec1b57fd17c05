"""One search across several servers."""

import asyncio
import csv
import io
import socket
import threading
from http.server import BaseHTTPRequestHandler

import pytest
from PIL import Image

import dico_edge
from dico_edge.federation.sites import SiteAddress, sites_named
from tests.support import drawn
from tests.support.cameras import serving_http
from tests.support.certificates import self_signed
from tests.support.galleries import sql
from tests.support.needs import FORMAT_2
from tests.support.serving import client_of, photo_of

RED_BLUE, NAMES = drawn.describe(drawn.RED_BLUE), ["north", "south", "west"]


def ranking(result):
    return [(hit.id, hit.score, hit.strong, hit.parts) for hit in result.hits], [
        each.sightings for each in result.people or ()
    ]


def states(result):
    return {each["site"]: each["state"] for each in result.coverage["sites"]}


def test_three_servers_rank_as_their_galleries_opened_together(sites, search):
    photo = Image.open(io.BytesIO(photo_of(drawn.GREEN_PURPLE, drawn.RED_BLUE)))
    for asked in (
        {"text": RED_BLUE},
        {"text": RED_BLUE, "top": 3, "people": True, "sort": "latest"},
        {"text": "a blue top", "camera": "GATE", "since": "2026-03-10 11:00"},
        {"text": f"{RED_BLUE} in the yard on 10 March 2026"},
        {"text": RED_BLUE, "zone": "0,0,0.5,1", "direction": "right", "top": 2},
        {"like": photo},
        {"like": photo, "box": "0.55,0.3,0.75,0.85"},
        {"sort": "time", "top": 4, "people": True},
    ):
        across, together = search(**asked, site=sites.named(), gallery="gallery"), search(**asked, gallery=NAMES)
        assert ranking(across) == ranking(together) and across.hits, asked
        assert [hit.site for hit in across.hits] == [hit.gallery.rpartition("/")[2] for hit in together.hits]
        assert (across.query, across.coverage["seconds"]) == (together.query, together.coverage["seconds"])
        assert across.understood["from_text"] == together.understood["from_text"]
        assert across.verdict["kind"] == together.verdict["kind"]


def test_each_site_takes_its_own_second_look(sites, search, monkeypatch):
    monkeypatch.setenv("DICO_EDGE_SECOND_MODEL", str(FORMAT_2 / "bundle"))
    across = search(RED_BLUE, thorough=True, site=sites.named(), gallery="gallery")
    assert across.hits and all("second" in hit.levels for hit in across.hits)
    assert ranking(across) == ranking(search(RED_BLUE, thorough=True, gallery=NAMES))


def test_cameras_of_one_name_stay_apart_and_can_be_chosen_by_site(sites, search, cli):
    flags = [word for name, url in sites.named().items() for word in ("--site", f"{name}={url}")]
    printed = cli(
        "search", RED_BLUE, *flags, "--csv", "hits.csv", "--html", "hits.html", "--clips", "clips", "--top", 3
    ).out
    assert "north/gate (10 s), north/yard (10 s), south/gate (10 s)" in printed
    with open("hits.csv", encoding="utf-8-sig") as file, open("hits.html") as sheet:  # noqa: PTH123
        assert {row["site"] for row in csv.DictReader(file)} == {"north", "south"} and "south/yard" in sheet.read()
    chosen = search(RED_BLUE, "gallery", site=sites.named(), camera=["North/gate", "west/*"])
    assert {(hit.site, hit.camera) for hit in chosen.hits} == {("north", "gate"), ("west", "gate")}
    with pytest.raises(dico_edge.UsageError, match="no camera 'west/yard'"):
        search(RED_BLUE, "gallery", site=sites.named(), camera="west/yard")
    with pytest.raises(dico_edge.UsageError, match="Cannot read 'soon'"):
        search(RED_BLUE, "gallery", site=sites.named(), since="soon")


def test_a_sighting_of_one_site_finds_its_person_at_the_others_and_a_gallery_here_joins_in(sites, search):
    others = {name: url for name, url in sites.named().items() if name != "north"}
    thief = search(RED_BLUE, "south", camera="gate").hits[0].id
    found = search(like=thief, gallery="north", site=others, reason="theft")
    assert {(hit.site, hit.camera) for hit in found.hits[:3]} == {
        ("local", "gate"),
        ("south", "gate"),
        ("south", "yard"),
    }
    assert found.query == f"like {thief}" and found.hits[0].id == thief
    entry = dico_edge.audit("west")[-1]
    assert (entry["user"], entry["detail"]["reason"]) == ("head office", "theft") and entry["detail"]["on_behalf_of"]
    assert dico_edge.audit("north")[-1]["detail"]["sites"] == "local, south, west"


@pytest.mark.parametrize("hangs_at", ["survey", "search"])
def test_a_site_that_hangs_is_named_and_is_not_waited_for(sites, search, hangs_at):
    answered = threading.Event()

    def hanging(app):
        async def serve(scope, receive, send):
            while scope.get("path", "").endswith(hangs_at) and not answered.is_set():
                await asyncio.sleep(0.05)
            await app(scope, receive, send)

        return serve

    sites.start("south", wrap=hanging)
    try:
        found = search(RED_BLUE, "gallery", site=sites.named(), site_timeout=4)  # It returns while south still hangs.
    finally:
        answered.set()
    assert states(found) == {"north": "searched", "west": "searched", "south": "slow"}
    assert found.hits[0].site == "north" and not found.verdict["complete"] and "south" in found.verdict["sentence"]
    assert "Not searched: the site south gave no answer in time." in found.coverage["summary"]


def test_a_site_that_is_away_refuses_or_has_another_model_is_never_read_as_nobody_seen(sites, search, monkeypatch):
    nowhere = {"text": RED_BLUE, "gallery": "gallery", "zone": "0,0,0.01,0.01"}
    assert search(**nowhere, site=sites.named()).verdict["kind"] == "nobody_seen"
    with socket.create_server(("127.0.0.1", 0)) as closed:
        away = {"east": f"http://127.0.0.1:{closed.getsockname()[1]}"}
    dico_edge.policy("south", require_reason=True)
    found = search(**nowhere, site=sites.named() | away)
    assert found.verdict["kind"] == "partly_searched" and "east, south" in found.verdict["sentence"]
    assert (states(found)["east"], states(found)["south"]) == ("away", "refused") and "needs a reason" in str(
        found.coverage
    )
    alone = search(**nowhere, site=away).verdict
    assert (alone["kind"], alone["sentence"]) == (
        "partly_searched",
        "Nothing was searched, because the site east could not be.",
    )
    assert search(RED_BLUE, "gallery", site=sites.named() | away, camera="north/gate").verdict["complete"]

    real = dico_edge.federation.client.RemoteSite.survey

    def survey(site, *arguments, **options):
        return real(site, *arguments, **options) | ({"fingerprint": "another"} if site.name == "north" else {})

    monkeypatch.setattr(dico_edge.federation.client.RemoteSite, "survey", survey)
    found = search(RED_BLUE, "gallery", site=sites.named(), reason="theft")
    assert states(found)["north"] == "other_model" and {hit.site for hit in found.hits} == {"south", "west"}
    assert search(RED_BLUE, "gallery", site=sites.named(), camera="north/*").hits
    assert sql(sites.servers["north"]._gallery, "SELECT count(*) FROM audit WHERE detail LIKE '%theft%'") == [(0,)]


def test_a_token_follows_no_redirect_and_no_proxy_and_an_older_server_is_not_believed(sites, search, monkeypatch):
    heard = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            heard.append(self.path)
            self.send_response(307 if self.path.startswith("/moved") else 200)
            self.send_header("Location", "/stolen")
            self.send_header("Content-Length", "0")
            self.end_headers()

    with serving_http(Handler) as address:
        root = address[: address.index("/", 8)] if address.count("/") > 2 else address
        for name in ("HTTP_PROXY", "ALL_PROXY"):
            monkeypatch.setenv(name, root)
        monkeypatch.setenv("NO_PROXY", "")
        monkeypatch.setenv("DICO_EDGE_TOKEN_WEST", "not its token at all")
        found = search(RED_BLUE, "gallery", site=sites.named() | {"north": f"{root}/moved", "east": f"{root}/old"})
    causes = {each["site"]: each["cause"] for each in found.coverage["sites"]}
    assert (
        "redirect" in causes["north"]
        and "older" in causes["east"]
        and "token" in causes["west"]
        and not causes["south"]
    )
    assert sorted(heard) == ["/moved/api/site/survey", "/old/api/site/survey"]


def test_a_site_is_reached_over_tls_only_if_its_certificate_is_trusted(sites, gallery, model, tmp_path):
    certificate = self_signed(tmp_path / "north.pem", "127.0.0.1", "IP:127.0.0.1")
    sites.start("north", tls_cert=certificate, tls_key=certificate.with_suffix(".key"))
    north = sites.addresses()[0]
    both = [north, SiteAddress("trusted", north.url, north.token, certificate)]
    with client_of(gallery, model, sites=both) as client:
        found = client.get("/api/search", params={"q": RED_BLUE}).json()["coverage"]["sites"]
    assert {each["site"]: each["cause"] for each in found} == {
        **{"local": None, "trusted": None},
        "north": "has a certificate that is not trusted",
    }


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        (["north=http://192.0.2.1:8000"], "must begin with https"),
        (["north=https://kim:secret@127.0.0.1:1"], "no login or query"),
        (["https://127.0.0.1:1?a=b"], "NAME=URL"),
        (["north=127.0.0.1:1"], "must be like https"),
        (["Local=http://127.0.0.1:1"], "not 'local'"),
        (["a/b=http://127.0.0.1:1"], "letters, digits"),
        (["north gate=http://127.0.0.1:1", " North-Gate =http://127.0.0.1:2"], "too much alike"),
    ],
)
def test_a_site_that_is_wrongly_named_is_refused_before_anything_is_sent(given, cause):
    with pytest.raises(dico_edge.UsageError, match=cause) as refusal:
        sites_named(given)
    assert "secret" not in str(refusal.value)
