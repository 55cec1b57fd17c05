"""Searching by time, by area and by one person of a picture, and the answer as CSV."""

import csv

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

import dico_edge
from dico_edge.gallery.store import Gallery
from dico_edge.searching.areas import Area
from tests.support import drawn
from tests.support.galleries import made_up
from tests.support.scenes import NOON, Scene, Seen

RED_BLUE = drawn.describe(drawn.RED_BLUE)


def ids(result):
    return [hit.id for hit in result.hits]


def test_with_no_description_time_orders_all_and_the_undated_come_last_by_file_and_start(search, model, tmp_path):
    with Gallery.for_indexing(tmp_path / "gallery", model.bundle) as gallery:
        for name, recorded in (("z", None), ("late", NOON + 5), ("a", None), ("early", NOON)):
            made_up(gallery, name, 2, recorded=recorded)
    dated, undated = ["early-0", "late-0", "early-1", "late-1"], ["a-0", "a-1", "z-0", "z-1"]
    for top in (1, 3, 5, 7, 20):
        assert ids(search(sort="time", top=top)) == (dated + undated)[:top]
        assert ids(search(sort="latest", top=top)) == (dated[::-1] + undated)[:top]


def test_with_a_description_time_orders_the_best_hits(search, gallery, cli):
    best = search(RED_BLUE, top=2)
    assert {*ids(best)} == {*ids(search(RED_BLUE, top=2, sort="latest"))}
    assert [hit.camera for hit in search(RED_BLUE, top=2, sort="latest").hits] == ["yard", "gate"]
    printed = cli("search", "--sort", "time", "--html", "all.html").out
    assert "strength" not in printed and "No strong match" not in printed and "22:00:01" in printed.splitlines()[1]


def test_browsing_counts_people_however_many_sightings_one_has(search, model, tmp_path):
    scene = Scene(model, tmp_path / "gallery")
    stays = [Seen(f"a{number:02}", (60 * number + 30, 60 * number + 33), (0.2, 0.5)) for number in range(12)]
    scene.commit("1", NOON, Seen("b", (0, 3), (0.2, 0.5), drawn.GREEN_PURPLE), *stays)
    assert [len(person.sightings) for person in search(sort="latest", people=True, top=2).people] == [12, 1]
    assert [person.best.id for person in search(sort="latest", people=True, top=1).people] == ["a11"]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"zone": "0,0,0.3,1"}, ["left"]),
        ({"zone": "0.69,0.75,0.71,0.9"}, ["right", "still"]),  # Only feet, and for one between two samples.
        ({"zone": "0,0,1,0.3"}, []),
        ({"direction": "right"}, ["right"]),
        ({"zone": "0,0,0.45,1", "direction": "right"}, []),
        ({"zone": "0,0,0.45,1", "direction": "left"}, ["left"]),
    ],
)
def test_an_area_and_a_direction(search, model, tmp_path, options, expected):
    seen = [
        Seen("left", (0, 3), (0.5, 0.1)),
        Seen("right", (20, 23), (0.5, 0.9)),
        Seen("still", (40, 43), (0.7, 0.705)),
    ]
    Scene(model, tmp_path / "gallery").commit("1", NOON, *seen)
    for how in ({"sort": "time"}, {"text": RED_BLUE}, {"text": RED_BLUE, "people": True}):
        assert sorted(ids(search(**how, **options))) == expected


@settings(derandomize=True, deadline=None, max_examples=200)
@given(st.lists(st.lists(st.tuples(st.integers(0, 10), st.integers(0, 10)), min_size=1, max_size=4), max_size=4))
def test_an_area_takes_the_paths_that_small_steps_find_in_it(walks):
    def enters(walk, slack):
        along = np.linspace(0, len(walk) - 1, 3001)
        x, y = (np.interp(along, range(len(walk)), [place[axis] / 10 for place in walk]) for axis in (0, 1))
        return ((abs(x - 0.45) < 0.12 + slack) & (abs(y - 0.5) < 0.07 + slack)).any()

    paths = [[[time, x / 10, y / 10, x / 10, y / 10] for time, (x, y) in enumerate(walk)] for walk in walks]
    for walk, taken in zip(walks, Area((0.33, 0.43, 0.57, 0.57)).takes(paths), strict=True):
        assert enters(walk, 0) <= taken <= enters(walk, 0.002)


def test_an_area_applies_before_the_shortlist(search, model, tmp_path):
    Scene(model, tmp_path / "gallery").commit("1", NOON, Seen("far", (0, 3), (0.8, 0.9), drawn.GREEN_PURPLE))
    with Gallery.for_indexing(tmp_path / "gallery", model.bundle) as gallery:
        made_up(gallery, "crowd", 1100, recorded=NOON + 60)
    assert ids(search(RED_BLUE, zone="0.7,0,1,1")) == ids(search(sort="latest", zone="0.7,0,1,1")) == ["far"]


def test_a_named_zone_brings_its_camera(cli, search, gallery):
    assert "0.3,0,0.5,1" in cli("zone", "path", "0.3,0,0.5,1", "--camera", "yard").out
    found = cli("search", "--sort", "time", "--zone", "path", "--json").json
    assert [hit["camera"] for hit in found["hits"]] == ["yard"] and found["understood"]["area"]["box"][0] == 0.3
    assert "which this search leaves out" in cli("search", "red", "--zone", "path", "--camera", "gate", status=2).err
    assert dico_edge.zone("path", remove=True) == []
    for wrong, cause in {
        "path": "no zone 'path'",
        "1,2": "as a box",
        "0.5,0,0.2,1": "empty",
        "nan,0,1,1": "empty",
    }.items():
        with pytest.raises(dico_edge.UsageError, match=cause):
            search("red", zone=wrong)


def test_a_box_chooses_the_person_in_a_picture(search, gallery, tmp_path):
    walks = [drawn.Walk(drawn.RED_BLUE, (0, 1), (0.2, 0.2)), drawn.Walk(drawn.GREEN_PURPLE, (0, 1), (0.7, 0.7))]
    Image.fromarray(drawn.scene(walks, 0)).save(photo := tmp_path / "two.png")
    assert "2 people, so the largest was used. For another, give its box: 0." in search(like=photo).warnings[0]
    for walk in walks:
        best = search(like=photo, box=",".join(map(str, walk.box(0))), camera="gate").hits[0]
        assert best.id == search(drawn.describe(walk.outfit), camera="gate").hits[0].id


@pytest.mark.parametrize("camera", ["=1+1", "+cmd", "-2", "@SUM(A1)", " =1", "007", "12e3"])
def test_csv_cells_stay_text(cli, index, tmp_path, camera):
    index(drawn.write_still(tmp_path / 'a;=b,"c".png'), camera=camera)
    (hit,) = cli("search", RED_BLUE, "--csv", "hits.csv", "--json").json["hits"]
    with (tmp_path / "hits.csv").open(encoding="utf-8-sig", newline="") as file:
        (row,) = csv.DictReader(file)
    assert (row["camera"], row["source"], float(row["score"])) == (f"'{hit['camera']}", hit["source"], hit["score"])
    assert dico_edge.audit()[-1]["detail"]["kind"] == "csv"
    assert "would overwrite" in cli("search", "red", "--csv", hit["source"], status=2).err
