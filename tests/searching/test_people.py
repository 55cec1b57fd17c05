"""One row for each person, from drawn footage to the table and the sheet."""

import shutil
import sqlite3
from contextlib import closing

import pytest

import dico_edge
from dico_edge.gallery import store
from dico_edge.searching import ranking
from tests.support import drawn
from tests.support.galleries import people, sql
from tests.support.needs import FORMAT_1
from tests.support.scenes import NOON, Scene, Seen
from tests.support.setbacks import mount_read_only

RED = drawn.describe(drawn.RED_BLUE)


@pytest.fixture(scope="module")
def recorder(tmp_path_factory):
    """Red crosses the gate's two files, and is in the yard later. Green passes once."""
    folder = tmp_path_factory.mktemp("recorder")
    for name, walk in {
        "gate_20260310T220000Z": drawn.Walk(drawn.RED_BLUE, (1, 4), (0.15, 0.5)),
        "gate_20260310T220004Z": drawn.Walk(drawn.RED_BLUE, (0, 3), (0.5, 0.85)),
        "gate_20260310T220100Z": drawn.Walk(drawn.GREEN_PURPLE, (1, 3)),
        "yard_20260310T220500Z": drawn.Walk(drawn.RED_BLUE, (1, 3)),
    }.items():
        drawn.write_video(folder / f"{name}.mp4", 4, [walk])
    return folder


@pytest.fixture
def indexed(recorder, index, tmp_path):
    index(recorder)
    return tmp_path / "gallery"


def test_people_have_their_routes_and_top_counts_them(indexed, cli):
    plain = cli("search", RED, "--top", 2, "--json").json
    assert "people" not in plain and len(plain["hits"]) == 2
    found = cli("search", RED, "--top", 2, "--people", "--json").json
    red, green = found["people"]
    by_id = {hit["id"]: hit for hit in found["hits"]}
    assert red["best"] == plain["hits"][0] and len(by_id) == 4 and len(green["sightings"]) == 1
    assert [by_id[each]["time"][11:19] for each in red["sightings"]] == ["22:00:01", "22:00:04", "22:05:01"]
    assert {by_id[each]["person"] for each in red["sightings"]} == {red["person"]} != {green["person"]}
    assert [(stop["camera"], len(stop["sightings"])) for stop in red["route"]] == [("gate", 2), ("yard", 1)]


def test_a_filter_narrows_the_hits_and_leaves_the_route_whole(indexed, search):
    found = search(RED, people=True, camera="yard")
    assert [hit.camera for hit in found.hits] == ["yard"] and len(found.people[0].sightings) == 3


def test_the_table_and_the_sheet_group_unless_told_not_to(indexed, cli, tmp_path):
    for flags, rows in (((), 2), (("--no-people",), 4)):
        table = cli("search", RED, "--html", "hits.html", *flags).out.partition("\n\n")[0].splitlines()
        assert len(table) == 1 + rows == 1 + (tmp_path / "hits.html").read_text().count("<li>")
        assert ("gate 22:00:01" in table[1] and "> yard 22:05:01" in table[1]) == (not flags)
    cli("search", RED, "--top", 1, "--html", "hits.html", "--clips", "clips")
    assert len(list((tmp_path / "clips").iterdir())) == 1
    assert len(dico_edge.audit()[-2]["detail"]["sightings"]) == 3  # All that the sheet's route pictures.


def test_files_read_singly_backwards_or_at_once_give_the_same_people(indexed, recorder, index, tmp_path):
    for file in sorted(recorder.iterdir(), reverse=True):
        index(file, tmp_path / "backwards")
    index(recorder, tmp_path / "at once", jobs=4)
    assert people(indexed) == people(tmp_path / "backwards") == people(tmp_path / "at once")


def test_a_split_from_the_command_line_outlasts_indexing_at_another_rate(indexed, recorder, index, search, cli):
    (yard,) = search(RED, camera="yard").hits
    assert "Split off as person" in cli("split", yard.id).out
    index(recorder, fps=5)
    assert "3 people" in cli("link").out and sorted(map(len, people(indexed))) == [1, 1, 2]


def test_one_persons_many_sightings_do_not_crowd_others_off_the_shortlist(model, search, tmp_path, monkeypatch):
    monkeypatch.setattr(ranking, "SHORTLIST", 2)
    scene = Scene(model, tmp_path / "gallery")
    stay = (Seen(f"a{n}", (120 * n, 120 * n + 120), (0.5, 0.5)) for n in range(30))
    scene.commit("1", NOON, *stay, Seen("b", (1, 3), (0.7, 0.9), drawn.GREEN_PURPLE))
    assert [len(person.sightings) for person in search(RED, people=True, top=2).people] == [30, 1]


def test_the_same_file_in_two_galleries_is_one_row(indexed, search, tmp_path):
    both = search(RED, [indexed, shutil.copytree(indexed, tmp_path / "copy")], people=True)
    assert [len(person.sightings) for person in both.people] == [3, 1] and len(both.hits) == 4


@pytest.fixture
def released(indexed):
    """The recorder's gallery, as format 1 stored it."""
    database, today = indexed / "gallery.sqlite", indexed.with_name("today.sqlite")
    sql(indexed, "VACUUM INTO ?", str(today))
    for file in indexed.glob("gallery.sqlite*"):
        file.unlink()
    shutil.copy(FORMAT_1 / "gallery/gallery.sqlite", database)
    tables = "SELECT t.name, group_concat(c.name) FROM sqlite_master t, pragma_table_info(t.name) c GROUP BY 1"
    refill = "DELETE FROM main.{0}; INSERT INTO main.{0} ({1}) SELECT {1} FROM today.{0};"
    script = "".join(refill.format(*table) for table in sql(indexed, tables))
    with closing(sqlite3.connect(database)) as connection:
        connection.execute("ATTACH ? AS today", [str(today)])
        connection.executescript(script)
    assert sql(indexed, "PRAGMA user_version") == [(1,)]
    return indexed


def test_a_migrated_gallerys_sightings_are_linked_by_its_first_search(released, search):
    assert [len(person.sightings) for person in search(RED, people=True).people] == [3, 1]


def test_a_large_one_says_how_to_link_it(released, cli, monkeypatch):
    monkeypatch.setattr(store, "MOST_LINKED_UNASKED", 3)
    ran = cli("search", RED, "--people", "--json")
    assert len(ran.json["people"]) == 4 and "dico-edge link" in ran.err
    assert "2 people" in cli("link").out and "not yet linked" not in cli("search", RED).err


def test_a_read_only_one_gives_each_sighting_a_row(released, search, monkeypatch):
    mount_read_only(monkeypatch)
    assert len({person.person for person in search(RED, people=True).people}) == dico_edge.info(released)["people"] == 4
