"""Part slots from the command line to the page, on a tiny trained model."""

import shutil

import pytest
from fastapi.testclient import TestClient

import dico_edge
from dico_edge.api import loading
from dico_edge.datasets.evaluation import describe_all
from dico_edge.imaging.pictures import from_jpeg
from dico_edge.server.app import make_app
from tests.support import drawn
from tests.support.galleries import contents, sql
from tests.support.needs import FORMAT_1, FORMAT_2
from tests.support.starter import TinyShipped

RED_BLUE, BLUE_RED = drawn.describe(drawn.RED_BLUE), drawn.describe(drawn.BLUE_RED)


@pytest.fixture(scope="module")
def _indexed(site, tmp_path_factory):
    path = tmp_path_factory.mktemp("parts") / "gallery"
    dico_edge.index(site, path, model=FORMAT_2 / "bundle", backend="cpu", precision="fp32")
    return path


@pytest.fixture
def parted(_indexed, tmp_path):
    return shutil.copytree(_indexed, tmp_path / "gallery")


def found(text=None, **options):
    return dico_edge.search(text, backend="cpu", precision="fp32", **options)


def places(result):
    return [(hit.camera, round(hit.start)) for hit in result.hits]


def test_the_answer_says_what_was_understood_and_which_parts_fit(cli, parted):
    answer = cli("search", "a bleu top and rde trousers, no hat, juggling", "--since", "2026-03-10", "--json").json
    understood, first = answer["understood"], answer["hits"][0]
    asked = [("blue top", "top", True), ("red trousers", "bottom", True), ("hat", "head", False)]
    assert [(each["text"], each["part"], each["wanted"]) for each in first["parts"]] == asked
    assert [(each["text"], each["part"], each["wanted"]) for each in understood["phrases"]] == asked
    assert understood["sentence"] == "a blue top and red trousers, juggling"
    assert (understood["mended"], understood["other_words"]) == ({"bleu": "blue", "rde": "red"}, ["juggling"])
    assert understood["period"] == {
        "since": "2026-03-10T00:00:00+01:00",
        "until": None,
        "between": None,
        "zone": "+0100",
    }
    assert round(first["start"]) == 7


def test_explain_and_the_sheet_show_each_part(cli, parted, tmp_path):
    printed = cli("search", "a rde top and blue trousers", "--explain", "--html", "hits.html", "--top", 1).out
    assert "Mended: rde to red." in printed and "Looking for: red top, blue trousers." in printed
    assert [line.split()[0] for line in printed.splitlines() if "|" in line][:2] == ["top", "bottom"]
    page = (tmp_path / "hits.html").read_text()
    assert "Mended: rde to red." in page and "red top <b>" in page and "Where slot bottom looked" in page


@pytest.mark.parametrize("model", [FORMAT_1, FORMAT_2])
def test_strength_never_contradicts_the_order(index, site, model):
    index(site, model=model / "bundle")
    for text in (RED_BLUE, "red", "black trousers", "a green top, not blue", "purple top, green trousers", "a hat"):
        hits = found(text).hits
        assert [hit.strength for hit in hits] == sorted((hit.strength for hit in hits), reverse=True)
        assert all(hit.strong == (hit.strength >= 0.5) for hit in hits)


def test_like_takes_several_and_goes_with_words_and_unlike_pushes_away(cli, parted, tmp_path):
    red, blue = found(RED_BLUE, camera="gate").hits[0].id, found(BLUE_RED).hits[0].id
    picture = drawn.write_still(tmp_path / "scene.png", drawn.GREEN_PURPLE)
    assert set(places(found(like=red, top=2))) == {("gate", 1), ("yard", 2)}
    assert set(places(found(like=[blue, picture], top=2))) == {("gate", 7), ("gate", 12)}
    twins = found(RED_BLUE, top=2).hits
    for twin, other in (twins, twins[::-1]):
        likeness = {hit.id: hit.score for hit in found(like=twin.id).hits}
        both = {hit.id: hit.score for hit in found(RED_BLUE, like=twin.id).hits}
        assert both[other.id] == pytest.approx(other.score + likeness[other.id], abs=0.01)
        assert found(like=twin.id, unlike=other.id).hits[0].id == twin.id
    before = {hit.id: hit.score for hit in found(RED_BLUE).hits}
    after = cli("search", RED_BLUE, "--unlike", red, "--precision", "fp32", "--json").json
    falls = {hit["id"]: before[hit["id"]] - hit["score"] for hit in after["hits"]}
    assert all(falls.pop(twin.id) >= likeness[twin.id] - 0.1 > 1 for twin in twins)
    assert len(falls) == 3 and max(falls.values()) < 0.05 and after["understood"]["unlike"] == [red]
    with loading.open_search(parted) as searcher, TestClient(make_app(searcher), "http://localhost") as client:
        answer = client.get("/api/search", params={"q": "a person", "like": [red, blue], "unlike": blue}).json()
        assert answer["query"] == f"a person, like {red} and {blue}, unlike {blue}"
        assert client.get("/api/search", params={"like": red, "unlike": str(picture)}).status_code == 404
        assert client.get("/api/search", params={"unlike": red}).status_code == 400


def test_a_search_scores_as_eval_does_and_scan_files_are_remade_with_no_model(parted):
    crops = sorted((drawn.write_dataset(parted.parent / "data", 1) / "imgs").iterdir())
    dico_edge.index(crops, "crops", model=FORMAT_2 / "bundle", crops=True, precision="fp32")
    before = {hit.id: hit.score for hit in found(RED_BLUE, gallery="crops", top=99).hits}
    with loading.open_search("crops", precision="fp32") as searcher:
        model, sightings = searcher.model, searcher.galleries[0].sightings
        pixels = [from_jpeg(sightings.pictures(name).crops[0]) for name in before]
        exact = model.scorer.by_text(
            describe_all(model.scorer, model.encode_texts, [RED_BLUE]), model.encode_crops(pixels)
        )
    assert list(before.values()) == pytest.approx(exact.score[0], abs=0.5)
    scanned = next(parted.glob("vectors-*")).read_bytes()
    dico_edge.repair(parted)
    assert next(parted.glob("vectors-*")).read_bytes() == scanned


def test_a_model_with_no_part_slots_says_that_it_cannot_exclude(search, gallery):
    result = search(f"{RED_BLUE}, no hat")
    assert "cannot exclude: hat" in result.warnings[0] and result.understood["ignored"] == ["no hat"]
    assert [hit.score for hit in result.hits] == [hit.score for hit in search(RED_BLUE).hits]


def test_a_gallery_of_the_old_starter_keeps_it_and_is_told_how_to_move(cli, gallery, tmp_path, monkeypatch):
    TinyShipped.install(monkeypatch, tmp_path / "cache")
    sql(gallery, "UPDATE meta SET value = json_set(value, '$.name', 'starter', '$.path', '/gone') WHERE name = 'model'")
    ids = contents(gallery).keys()
    old = cli("search", RED_BLUE, "--json")
    assert "index --rebuild --model starter" in old.err and old.json["hits"][0]["parts"] == []
    cli("index", "--rebuild", "--model", "starter")
    new = cli("search", RED_BLUE, "--json")
    assert "--rebuild" not in new.err and len(new.json["hits"][0]["parts"]) == 2 and contents(gallery).keys() == ids
