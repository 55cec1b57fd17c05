"""The routes by which several people change a case at once, and undo what they did."""

import io
import json
import zipfile

import pytest

import dico_edge
from tests.support import drawn
from tests.support.galleries import all_bytes, sql
from tests.support.scenes import NOON, Scene, Seen
from tests.support.serving import client_of

SECRET = "a note that must not outlive its sighting"


@pytest.fixture
def ids(gallery, search):
    """The three people at the gate, in time order."""
    return [hit.id for hit in search(sort="time", camera="gate").hits]


@pytest.fixture
def case(ids):
    return f"/api/cases/{dico_edge.case('theft', add=ids, note=SECRET, found_by='red')['id']}"


def ids_in(sightings):
    return [seen["id"] for seen in sightings]


@pytest.mark.parametrize("field", ["name", "reference", "notes", "note"])
def test_an_edit_of_a_text_that_has_changed_is_refused_but_may_be_repeated(client, case, ids, field):
    def edit(text, was):
        if field == "note":
            return client.patch(f"{case}/sightings/{ids[0]}", json={"note": text, "was": was}).status_code
        return client.patch(case, json={field: text, "was": {field: was}}).status_code

    first, revision = (
        {"name": "theft", "note": SECRET}.get(field, ""),
        client.get("/api/status").json()["cases_revision"],
    )
    assert [edit("ours ", first), edit("ours ", first), edit("theirs", first)] == [200, 200, 409]
    assert edit("ours, and more", "ours ") == 200
    found = client.get(case).json()
    assert (found["sightings"][0] | found)[field] == "ours, and more"
    assert client.get("/api/status").json()["cases_revision"] != revision


def test_what_is_taken_out_is_not_exported_keeps_its_note_and_is_reached_by_erasure(client, case, ids, gallery):
    for _ in range(2):
        found = client.post(f"{case}/take-out", json={"ids": ids[1:]}).json()
    assert (ids_in(found["sightings"]), ids_in(found["taken_out"])) == (ids[:1], ids[1:])
    exported = client.post(f"{case}/export", json={"redact": False}).content
    assert ids[0].encode() in exported and ids[1].encode() not in exported
    kept_again = client.post(f"{case}/sightings", json={"ids": [ids[1]], "found_by": "other"}).json()["sightings"][1]
    assert (kept_again["note"], kept_again["found_by"]) == (SECRET, "red")

    dico_edge.forget(gallery, ids=ids)
    assert SECRET.encode() not in all_bytes(gallery)
    assert client.patch(f"{case}/sightings/{ids[0]}", json={"note": "late"}).status_code == 400
    assert ids_in(client.post(f"{case}/take-out", json={"ids": ids[:1]}).json()["lost"]) == [ids[1]]
    assert ids_in(client.post(f"{case}/put-back", json={"ids": ids[:1]}).json()["lost"]) == ids[:2]


def test_putting_back_cannot_overfill_a_case(client, case, ids, monkeypatch):
    client.post(f"{case}/take-out", json={"ids": ids[2:]})
    monkeypatch.setattr("dico_edge.reports.casebook.MOST_IN_A_CASE", 2)
    assert "up to 2 sightings" in client.post(f"{case}/put-back", json={"ids": ids}).json()["detail"]
    assert ids_in(dico_edge.case("theft")["sightings"]) == ids[:2]


def test_a_case_that_is_set_aside_frees_its_name_and_comes_back_whole_or_goes_for_good(client, case, ids, gallery):
    assert [client.post(f"{case}/set-aside").status_code for _ in range(2)] == [204, 204]
    assert client.get(case).status_code == 404 and dico_edge.cases() == []
    assert [each["name"] for each in client.get("/api/cases?deleted=true").json()] == ["theft"]
    dico_edge.case("theft", notes="another")
    for _ in range(2):
        restored = client.post(f"{case}/restore").json()
    assert (restored["name"], ids_in(restored["sightings"])) == ("theft (2)", ids)
    client.post(f"{case}/set-aside")
    assert client.delete(case).status_code == 204 and client.post(f"{case}/restore").status_code == 404
    assert sql(gallery, "SELECT * FROM case_entries") == []


def test_corrections_gather_in_one_route_which_the_report_follows(client, case, ids, gallery):
    def correct(shown, marks):
        return client.post(f"{case}/routes", json={"shown": shown, "marks": marks}).json()["routes"]

    def reported():
        with zipfile.ZipFile(io.BytesIO(client.post(f"{case}/export", json={"redact": False}).content)) as export:
            routes = json.loads(export.read("case.json"))["routes"]
        return [[each for stop in route["route"] for each in stop["sightings"]] for route in routes]

    first, second, third = ids
    correct([first], {third: False, "never stored": True})
    assert len(correct([second], {})) == 2
    assert correct([first, third], {second: True}) == [{"sightings": [first, second], "dismissed": [third]}]
    assert reported() == [[first, second], [third]]
    assert correct([first], {third: None}) == [{"sightings": [first, second], "dismissed": []}]
    dico_edge.forget(gallery, ids=first)
    assert sql(gallery, "SELECT sighting FROM route_marks") == [(second,)]


def test_a_route_spans_galleries_and_finds_its_sightings_again_at_other_settings(index, search, site, model, tmp_path):
    both = [tmp_path / name for name in ("gate", "yard")]

    def indexed(**options):
        for gallery in both:
            index(next(site.glob(f"{gallery.name}*")), gallery, **options)
        return [search(drawn.describe(drawn.RED_BLUE), gallery).hits[0].id for gallery in both]

    before = indexed()
    case = dico_edge.case("theft", both, add=before[0])["id"]
    with client_of(both, model) as client:
        client.post(f"/api/cases/{case}/routes", json={"shown": before[:1], "marks": {before[1]: True}})
    after = indexed(fps=2)  # It removes the sightings, and stores new ones.
    assert dico_edge.case("theft", both)["routes"] == [{"sightings": after, "dismissed": []}]


def test_a_split_is_undone_by_itself_even_after_an_erasure_between_its_sides(model, tmp_path):
    scene = Scene(model, tmp_path / "gallery")
    steps = [Seen(name, (3.2 * n, 3.2 * n + 3), (0.1 + 0.2 * n, 0.29 + 0.2 * n)) for n, name in enumerate("abcd")]
    scene.commit("1", NOON, *steps)
    with client_of(scene.path, model) as client:
        for sighting in "da":
            client.post("/api/split", json={"ids": [sighting]})
        assert scene.people() == "a bc d"
        assert sorted(ids_in(client.get("/api/route?id=b").json()["split_off"])) == ["a", "d"]
        dico_edge.forget(scene.path, ids="c")
        for _ in range(2):
            joined = client.post("/api/rejoin", json={"ids": ["d", "b"]}).json()["person"]
        assert scene.people() == "a bd" and joined == client.get("/api/sightings/b").json()["person"]
    assert [entry["detail"] for entry in dico_edge.audit() if entry["action"] == "unsplit"] == [
        {"sightings": ["d", "b"]}
    ]
