"""Erasures, captions and retention hold through whatever a recorder does to a file."""

import os
import shutil
import time

import pytest

import dico_edge
from dico_edge.gallery.store import Gallery
from tests.support import drawn
from tests.support.galleries import sql

RED_BLUE = drawn.describe(drawn.RED_BLUE)


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    return drawn.write_video(tmp_path_factory.mktemp("whole") / "whole.ts", 16, drawn.THREE_WALKS).read_bytes()


def write(path, data):
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(data)
    return drawn.backdate(path)


@pytest.fixture
def begun(whole, index, tmp_path):
    """A recording that has been indexed with only its first walk in it."""
    clip = write(tmp_path / "in" / "gate.ts", whole[: len(whole) // 3 // 188 * 188])
    assert index(clip, camera="north").sightings == 1
    return clip


def starts(search):
    return sorted(round(hit.start) for hit in search("red").hits)


def captioned(path):
    with Gallery(path / "gallery") as opened:
        return {round(opened.sightings.get(seen).start): text for seen, text in opened.captions.by_sighting().items()}


@pytest.mark.parametrize("name", ["gate.ts", "renamed.ts"])
@pytest.mark.parametrize("way", ["source", "camera", "ids"])
def test_the_erased_stay_so_when_the_file_grows_and_the_rest_is_indexed(begun, whole, index, search, way, name):
    dico_edge.forget(**{way: {"source": begun, "camera": "north", "ids": search("red").hits[0].id}[way]})
    begun.unlink()
    for size in (len(whole) * 2 // 3 // 188 * 188, len(whole)):
        index(write(begun.with_name(name), whole[:size]))
    assert starts(search) == [7, 12]
    assert [gap["cause"] for gap in search("red").coverage["gaps"]] == ([] if way == "ids" else ["erased"])


def test_the_erased_stay_so_when_the_recorder_mends_the_header(index, search, tmp_path):
    clip = drawn.write_video(tmp_path / "gate.mkv", 16, drawn.THREE_WALKS, metadata={"title": "open"})
    index(clip)
    dico_edge.forget(ids=search(RED_BLUE).hits[0].id)
    assert index(write(clip, clip.read_bytes().replace(b"open", b"shut", 1))).files[0].status == "indexed"
    assert starts(search) == [7, 12]


def test_another_recording_under_an_erased_name_is_indexed(begun, index, search):
    dico_edge.forget(source=begun)
    index(drawn.write_video(begun, 8, [drawn.Walk(drawn.BLUE_RED, (1, 4), (0.8, 0.2))]))
    assert starts(search) == [1]


def test_a_caption_and_a_stated_camera_outlive_growth(begun, whole, index, search, tmp_path):
    dico_edge.caption(search("red").hits[0].id, "first in")
    index(write(begun, whole))
    assert (starts(search), captioned(tmp_path)) == ([1, 7, 12], {1: ["first in"]})
    assert {hit.camera for hit in search("red").hits} == {"north"}


@pytest.mark.parametrize("grows", [False, True])
@pytest.mark.parametrize("together", [False, True])
def test_a_caption_outlives_rotation(begun, whole, index, search, tmp_path, grows, together):
    dico_edge.caption(search("red").hits[0].id, "first in")
    rotated = write(begun.with_name("gate_1.ts"), whole if grows else begun.read_bytes())
    drawn.write_video(begun, 5, [drawn.Walk(("orange", "black"), (3, 4.5))])
    for footage in [begun.parent] if together else [begun, rotated]:
        index(footage)
    assert (starts(search), captioned(tmp_path)) == ([1, 3, 7, 12] if grows else [1, 3], {1: ["first in"]})
    assert search(RED_BLUE).hits[0].source == str(rotated)


def test_growing_does_not_make_undated_footage_young_again(begun, whole, index, search, tmp_path):
    sql(tmp_path / "gallery", "UPDATE sources SET indexed = indexed - 7200")
    index(write(begun, whole))
    dico_edge.retention(period="1h")
    assert starts(search) == []


def test_a_search_with_footage_and_a_zone_changes_no_stored_time(index, search, tmp_path):
    clip = drawn.write_video(tmp_path / "gate_20260710_220000.mp4", 5, drawn.THREE_WALKS)
    index(clip, timezone="Europe/Paris")
    assert [hit.time for hit in search("red", footage=clip, timezone="Asia/Tokyo").hits] == [
        "2026-07-10T22:00:01+02:00"
    ]


def test_a_tombstone_goes_only_when_its_file_has_and_retention_would_refuse_it(index, search, site, tmp_path):
    def names(table):
        return len(sql(tmp_path / "gallery", f"SELECT * FROM {table}"))

    folder, now = tmp_path / "in", time.time()
    old, recent = (
        drawn.write_video(folder / time.strftime("gate_%Y%m%dT%H%M%SZ.mp4", time.gmtime(now - age)), 5, [walk])
        for age, walk in ((7200, drawn.Walk(drawn.RED_BLUE, (1, 4))), (60, drawn.Walk(drawn.BLUE_RED, (1, 4))))
    )
    undated = shutil.copy2(site / "door" / "visitor.jpg", folder)
    drawn.write_still(folder / "stays.jpg")
    index(folder)
    for file in (old, recent, undated):
        dico_edge.forget(source=file)
    dico_edge.retention(period="1h")
    assert names("tombstones") == 3
    away = shutil.copytree(folder, tmp_path / "away")
    for file in (old, recent, undated):
        os.unlink(file)  # noqa: PTH108
    index(folder)
    assert (names("tombstones"), names("departed"), names("files")) == (2, 2, 1)
    assert "older than the gallery keeps" in index(away).files[0].warnings[0]
    assert [hit.source for hit in search("red").hits] == [str(folder / "stays.jpg")]
