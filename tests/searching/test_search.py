import json
import shutil
import sqlite3
from contextlib import closing
from datetime import datetime

import pytest

import dico_edge
from dico_edge import DicoError
from dico_edge.gallery.store import Gallery
from dico_edge.scoring.score import Embeddings, combine, level_scores
from dico_edge.searching import ranking as searching
from tests.support import drawn
from tests.support.galleries import made_up

RED_BLUE = drawn.describe(drawn.RED_BLUE)


def test_each_description_finds_its_person_with_the_documented_fields(cli, gallery, site):
    for walk in drawn.THREE_WALKS:
        hit = cli("search", drawn.describe(walk.outfit), "--camera", "GATE", "--json").json["hits"][0]
        assert (hit["start"], hit["end"]) == pytest.approx(walk.times, abs=0.35)
        assert all(row[1:] == pytest.approx(walk.box(row[0]), abs=0.02) for row in hit["path"])
        assert hit["time"] == f"2026-03-10T22:00:{int(hit['start']):02}+01:00"
        assert (hit["camera"], hit["source"], hit["strong"]) == ("gate", str(next(site.glob("gate*"))), True)


def test_somebody_absent_is_no_strong_match_and_the_nearest_are_shown(cli, gallery):
    printed = cli("search", drawn.describe(("purple", "green"))).out
    assert "No strong match" in printed and printed.count(".mp4") == 4
    assert "Covers 22 s of video on 3 cameras" in printed


def test_like_finds_the_same_person_on_another_camera(search, gallery, tmp_path):
    seen = search(RED_BLUE, camera="gate").hits[0]
    for like in (seen.id, drawn.write_still(tmp_path / "scene.png")):
        assert {(hit.camera, hit.start) for hit in search(like=like, top=2).hits} == {("gate", 1.0), ("yard", 2.0)}


@pytest.mark.parametrize(
    ("chosen", "cameras", "seconds"),
    [
        ({"since": "2026-03-11"}, ["yard"], 6),
        ({"until": "2026-03-10"}, ["gate"] * 3, 16),
        ({"since": "2026-03-10 22:00:08", "until": "2026-03-10 22:00:11"}, ["gate"], 3.999),
        ({"since": "2026-03-10 21:00:11", "until": "2026-03-10 23:00", "timezone": "UTC"}, ["gate"], 5),
        ({"between": "22:00-06:00"}, ["gate"] * 3, 16),
        ({"between": "06:00-21:00"}, ["yard"], 6),
    ],
)
def test_time_filters_narrow_the_hits_and_the_coverage(search, gallery, chosen, cameras, seconds):
    result = search(RED_BLUE, **chosen)
    assert [hit.camera for hit in result.hits] == cameras
    assert (result.coverage["seconds"], result.coverage["undated_left_out"]) == (seconds, 1)


def test_hours_follow_the_clocks_when_they_go_back(search, model, tmp_path):
    start = datetime.fromisoformat("2026-10-25T01:00:00+02:00").timestamp()
    with Gallery.for_indexing(tmp_path / "gallery", model.bundle) as opened:
        made_up(opened, "night", 4 * 360, recorded=start, zone="Europe/Paris")
    result = search("red", between="02:00-02:59:55", top=5000)
    assert len(result.hits) == 720 and {hit.time[11:13] + hit.time[-6:] for hit in result.hits} == {
        "02+02:00",
        "02+01:00",
    }


def test_filters_apply_before_the_shortlist_and_gaps_between_files_are_listed(search, model, tmp_path):
    with Gallery.for_indexing(tmp_path / "gallery", model.bundle) as opened:
        made_up(opened, "busy", 2000, camera="busy")
        made_up(opened, "first", 2, seed=1, recorded=1.8e9)
        made_up(opened, "second", 1, seed=2, recorded=1.8e9 + 620)
    result = search("red", camera="gate")
    assert len(result.hits) == 3
    assert [(gap["cause"], gap["seconds"]) for gap in result.coverage["gaps"]] == [("no footage", 600)]
    assert len(search("red", top=5000).hits) == 2003


def test_stored_vectors_score_as_float_ones_do(search, model, tmp_path):
    with Gallery.for_indexing(tmp_path / "gallery", model.bundle) as opened:
        records = made_up(opened, "a", 50)
    levels = level_scores(model.encode_texts([RED_BLUE]), Embeddings.join([record.embedding for record in records]))
    expected = dict(
        zip([record.id for record in records], combine(levels, model.manifest.score_weights)[0], strict=True)
    )
    assert {hit.id: hit.score for hit in search(RED_BLUE, top=50).hits} == pytest.approx(expected, abs=1e-3)


def test_two_galleries_rank_as_one_that_holds_both(search, model, tmp_path):
    def add(name, parts):
        with Gallery.for_indexing(tmp_path / name, model.bundle) as opened:
            for part in parts:
                made_up(opened, part, 400, seed=ord(part))

    add("one", "ab")
    add("two", "c")
    shutil.copytree(tmp_path / "one", tmp_path / "both")
    add("both", "c")
    apart, together = (
        search(RED_BLUE, [tmp_path / name for name in names], top=60) for names in (["one", "two"], ["both"])
    )
    assert [(hit.id, hit.score) for hit in apart.hits] == [(hit.id, hit.score) for hit in together.hits]
    assert apart.coverage == together.coverage


def test_bad_queries_are_usage_errors_and_a_long_one_names_what_was_cut(cli, gallery):
    for query, cause in (("", "empty"), (" ?! ", "empty"), ("red " * 600, "limit is 2,000")):
        assert cause in cli("search", query, status=2).err
    assert "There are: door, gate, yard" in cli("search", "red", "--camera", "roof", status=2).err
    assert 'This was cut: "green trousers"' in cli("search", "red " * 11 + "green trousers").err


def test_a_moved_bundle_is_taken_from_model_and_another_is_refused(cli, bundle, gallery, tmp_path):
    with closing(sqlite3.connect(gallery / "gallery.sqlite")) as connection, connection:
        facts = json.loads(connection.execute("SELECT value FROM meta WHERE name = 'model'").fetchone()[0])
        connection.execute("UPDATE meta SET value = ? WHERE name = 'model'", [json.dumps(facts | {"path": "/gone"})])
    assert "Give its new place with --model" in cli("search", "red", status=1).err
    moved = shutil.copytree(bundle, tmp_path / "moved")
    assert cli("search", "red", "--model", moved, "--json").json["hits"]
    manifest = dico_edge.Model(moved).manifest
    manifest.fingerprint = "other"
    manifest.write(moved)
    with pytest.raises(DicoError, match=r"another model.*--rebuild"):
        dico_edge.search("red", model=moved)
    cli("index", "--rebuild", "--model", moved)
    assert cli("search", RED_BLUE, "--json").json["hits"][0]["strong"]


def test_an_erasure_during_the_scan_loses_no_other_hit(search, gallery, monkeypatch):
    scan, waiting = searching.scan_distances, ["yard"]

    def erase_then_scan(*arguments):
        if waiting:
            dico_edge.forget(gallery, camera=waiting.pop())
        return scan(*arguments)

    monkeypatch.setattr(searching, "scan_distances", erase_then_scan)
    assert sorted(hit.camera for hit in search(RED_BLUE).hits) == ["door", "gate", "gate", "gate"]
