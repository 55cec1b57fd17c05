"""A case that holds its sightings back from retention and the cap."""

import time
from datetime import datetime

import pytest

import dico_edge
from dico_edge.gallery.store import Gallery
from tests.support import drawn
from tests.support.galleries import all_bytes, contents, made_up, sql
from tests.support.serving import client_of

RED_BLUE = drawn.describe(drawn.RED_BLUE)


@pytest.fixture
def held(gallery, search):
    """One of the three people in the gate's file, which is months old."""
    sighting = search(RED_BLUE, camera="gate").hits[0].id
    dico_edge.caption(sighting, "a red top")
    dico_edge.case("theft", add=sighting, note="the thief", hold="90d", reason="police request")
    return sighting


@pytest.mark.parametrize("ending", ["release", "its date"])
def test_a_held_sighting_outlives_retention_whole_and_goes_when_the_hold_ends(held, gallery, search, ending, tmp_path):
    before, asked = contents(gallery)[held], []
    dico_edge.retention(period="1d", confirm=lambda count: not asked.append(count))
    assert asked == [3] and contents(gallery)[held] == before and len(contents(gallery)) == 2  # And the undated still.
    assert search(RED_BLUE, camera="gate", clips="clips").hits[0].id == held and next(tmp_path.glob("clips/*.mp4"))
    assert dico_edge.case("theft")["sightings"][0]["note"] == "the thief" and dico_edge.info()["captions"] == 1
    revision = sql(gallery, "SELECT value FROM meta WHERE name = 'revision'")
    assert dico_edge.retention() and sql(gallery, "SELECT value FROM meta WHERE name = 'revision'") == revision
    assert dico_edge.backup(gallery, "copy") == 2
    if ending == "release":
        dico_edge.case("theft", release=True)
    else:
        sql(gallery, "UPDATE holds SET until = ?", time.time())
    assert dico_edge.case("theft")["lost"][0]["cause"] == "expired"
    dico_edge.retention()
    assert before.pictures[1] not in all_bytes(gallery) and sql(gallery, "SELECT camera FROM sources") == [("door",)]


def test_held_sightings_outlive_the_cap_which_still_makes_room_from_the_rest(model, tmp_path):
    with Gallery.for_indexing(tmp_path / "gallery", model.bundle) as opened:
        for hour in range(30):
            made_up(opened, f"{hour:02}", 5, seed=hour, recorded=1.7e9 + 3600 * hour, picture_bytes=20_000)
        oldest = sorted(contents(opened.path))[:33]
        dico_edge.case("theft", add=oldest, hold="1d")
        dico_edge.size_cap(size="2MB")
        kept = sorted(contents(opened.path))
        assert kept[:33] == oldest and kept[-1] == "29-4" and 1.7e6 < opened.size() <= 2e6
        dico_edge.case("theft", release=True)
        opened.upkeep.run()
        assert sorted(contents(opened.path)) == kept[33:]


def test_a_held_sighting_outlives_its_file_being_indexed_anew_or_overwritten(index, search, tmp_path):
    began = datetime.fromtimestamp(time.time() - 3600 - 8).strftime("%Y%m%dT%H%M%S")
    clip = drawn.write_video(tmp_path / "footage" / f"gate_{began}.mp4", 60, drawn.THREE_WALKS, fps=5)
    index(clip)
    dico_edge.case("theft", add=search(RED_BLUE).hits[0].id, hold="1d")
    dico_edge.retention(period="1h")
    index(clip, fps=2)
    assert [seen["start"] < 2 for seen in dico_edge.case("theft")["sightings"]] == [True]
    index(drawn.write_video(clip, 3, []))
    assert len(dico_edge.case("theft")["sightings"]) == 1


def test_forget_says_that_they_are_held_before_it_asks_and_still_erases(cli, held, monkeypatch, gallery):
    monkeypatch.setattr("sys.stdin.readline", lambda: "y")
    said = cli("forget", "--camera", "gate").err
    assert 0 < said.index('1 sighting to be erased is held by the case "theft"') < said.index("police request")
    assert said.index("police request") < said.index("Erase 3 sightings") and held not in contents(gallery)


def test_an_admin_erases_over_http_only_after_hearing_of_a_hold(held, gallery, model):
    with client_of(gallery, model) as client:
        refused = client.post("/api/erase", json={"ids": [held]})
        assert refused.status_code == 409 and "police request" in refused.json()["detail"] and held in contents(gallery)
        counts = [client.post("/api/erase", json={"ids": [held], "even_if_held": True}).json()["erased"] for _ in "ab"]
    assert counts == [1, 0] and held not in contents(gallery) and dico_edge.audit()[-1]["detail"]["ids"] == [held]


def test_a_held_case_cannot_be_deleted_and_keeps_what_is_taken_out_until_that_is_for_good(held, gallery, model):
    dico_edge.retention(period="1d")
    with pytest.raises(dico_edge.UsageError, match="Release the hold"):
        dico_edge.case("theft", delete=True)
    with client_of(gallery, model) as client:
        case = f"/api/cases/{dico_edge.case('theft')['id']}"
        assert client.post(f"{case}/set-aside").status_code == client.delete(case).status_code == 400
        assert client.post(f"{case}/take-out", json={"ids": [held]}).json()["taken_out"][0]["id"] == held
        client.delete(f"{case}/sightings/{held}")
        assert client.get(f"/api/sightings/{held}").status_code == 404


@pytest.mark.parametrize("typed", ["2090-06-01", " 1  JUNE\u00a02090 ", "\uff12\uff10\uff19\uff10-06-01"])
def test_a_date_is_read_as_it_is_typed_and_takes_in_its_whole_day(cli, held, typed):
    hold = cli("case", "theft", "--hold", typed, "--reason", " court \n order", "--json").json["hold"]
    assert hold["until"].startswith("2090-06-01T23:59:59") and hold["reason"] == "court order"
    assert dico_edge.audit()[-1]["detail"].items() >= {"reason": "court order", "until": hold["until"]}.items()


@pytest.mark.parametrize("typed", ["yesterday", "2001-01-01", "0d", "9999-01-01", "soon", ""])
def test_a_hold_that_would_hold_nothing_is_refused_and_the_last_one_stays(cli, held, typed):
    cli("case", "theft", "--hold", typed, status=2)
    assert dico_edge.case("theft")["hold"]["reason"] == "police request"
