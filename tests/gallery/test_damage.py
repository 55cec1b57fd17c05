"""Damage to the database is found and named, and costs no more than what is damaged."""

import shutil

import pytest

import dico_edge
from dico_edge import DicoError
from dico_edge.gallery.records import StoredClip
from dico_edge.gallery.store import Gallery
from tests.support import bit_flips
from tests.support.galleries import all_bytes, contents, people, sql

KEY = 2
HARMS = {
    "crop": f"UPDATE pictures SET jpeg = zeroblob(length(jpeg)) WHERE key = {KEY} AND place = 1",
    "frame as text": f"UPDATE pictures SET jpeg = CAST(jpeg AS TEXT) WHERE key = {KEY} AND place = 0",
    "vector": f"UPDATE vectors SET data = zeroblob(length(data)) WHERE key = {KEY}",
    "no vector": f"DELETE FROM vectors WHERE key = {KEY}",
    "start": f"UPDATE sightings SET start = start + 0.5 WHERE key = {KEY}",
    "path": f"UPDATE sightings SET path = CAST(x'5bff' AS TEXT) WHERE key = {KEY}",
}


def harm(gallery, statement):
    sql(gallery, statement, as_damage=True)


def id_of(gallery, key=KEY):
    return sql(gallery, "SELECT id FROM sightings WHERE key = ?", key)[0][0]


def test_no_flipped_bit_changes_a_search_and_passes_verification(gallery, model, tmp_path):
    sql(gallery, "DELETE FROM pictures")  # Or nearly every flip would be in one.
    counts = bit_flips.outcomes(gallery, model, tmp_path / "flipped", 120, search_all=False)
    assert set(counts) <= {("harmless", "passes"), ("not searched", "found")}
    assert counts["not searched", "found"] > 60


@pytest.mark.parametrize("kind", HARMS)
def test_a_damaged_sighting_is_named_left_out_of_a_backup_and_can_be_dropped(cli, gallery, tmp_path, kind):
    rest, damaged = contents(gallery), id_of(gallery)
    crop = rest.pop(damaged).pictures[-1]
    dico_edge.caption(damaged, "a tartan scarf")
    harm(gallery, HARMS[kind])
    for message in (cli("info", status=1).err, cli("repair", status=1).err, cli("backup", "--out", "copy").err):
        assert damaged in message and "--drop-damaged" in message and not any(other in message for other in rest)
    assert contents(tmp_path / "copy") == rest and id_of(gallery) == damaged
    assert damaged in cli("repair", "--drop-damaged").err
    assert contents(gallery) == rest and people(gallery) == people(tmp_path / "copy")
    assert dico_edge.audit()[-1]["detail"]["sightings"] == [damaged]
    for folder in (gallery, tmp_path / "copy"):
        assert crop[-64:] not in all_bytes(folder) and b"tartan" not in all_bytes(folder)


def test_every_damaged_sighting_is_named_at_once_and_forget_takes_them_too(gallery):
    first, second = id_of(gallery, 1), id_of(gallery, 3)
    harm(gallery, "UPDATE pictures SET jpeg = x'00' WHERE key IN (1, 3) AND place = 1")
    with pytest.raises(DicoError, match=f"{first}.*{second}"):
        dico_edge.info(gallery)
    dico_edge.forget(gallery, ids=[first, second])
    assert len(contents(gallery)) == 3


@pytest.mark.parametrize("change", ["mp4 = x'00'", "start = 1"])
def test_a_damaged_clip_is_dropped_without_its_sighting(cli, gallery, tmp_path, change):
    before, sighting = contents(gallery), id_of(gallery)
    with Gallery(gallery) as opened:
        opened.clips.put(sighting, StoredClip(0, 2, b"a clip"))
    harm(gallery, f"UPDATE clips SET {change}")
    assert sighting in cli("info", status=1).err and sighting in cli("backup", "--out", "copy").err
    cli("repair", "--drop-damaged")
    for folder in (gallery, tmp_path / "copy"):
        assert contents(folder) == before and sql(folder, "SELECT * FROM clips") == []


def test_a_search_names_a_damaged_vector_and_a_rebuild_brings_it_back(gallery, index, search):
    before = {hit.id: hit.score for hit in search("red").hits}
    for _ in range(2):  # The same model's vectors take each of their two labels in turn.
        harm(gallery, HARMS["vector"])
        with pytest.raises(DicoError, match=f"{id_of(gallery)}.*--rebuild"):
            search("red")
        index(rebuild=True)
        assert {hit.id: hit.score for hit in search("red").hits} == pytest.approx(before, abs=1e-3)
        assert len(contents(gallery)) == len(sql(gallery, "SELECT key FROM vectors"))


@pytest.mark.parametrize(
    "statement",
    ["UPDATE stretches SET seconds = 99", "UPDATE path_extents SET max_x = 0", "UPDATE appearances SET person = 'x'"],
)
def test_repair_mends_what_follows_from_the_rest_and_loses_nothing(cli, gallery, search, statement):
    def answer():
        found = search("red", zone="0.4,0,0.6,1", people=True)
        return found.coverage, [(hit.id, hit.person) for hit in found.hits]

    before = answer()
    harm(gallery, statement)
    assert "loses nothing" in cli("info", status=1).err
    cli("repair")
    assert answer() == before and len(contents(gallery)) == 5


def test_a_damaged_source_stops_a_backup_and_once_dropped_is_indexed_again(cli, gallery, index, site, tmp_path):
    before = contents(gallery)
    harm(gallery, "UPDATE sources SET recorded = recorded + 1 WHERE camera = 'gate'")
    assert "table sources" in cli("backup", "--out", "copy", status=1).err and not list(tmp_path.glob("*copy*"))
    assert dico_edge.repair(gallery, drop_damaged=True) == 2
    index(site)
    assert contents(gallery) == before


def test_writing_to_a_damaged_row_does_not_hide_the_damage(gallery):
    harm(gallery, "UPDATE sources SET zone = 'Asia/Tokyo' WHERE camera = 'gate'")
    with Gallery(gallery) as opened:
        opened.sources.move(opened.sightings.get(id_of(gallery)).source, "/elsewhere.mp4")
        sql(gallery, "UPDATE sources SET seekable = 0")
        with pytest.raises(DicoError, match="table sources"):
            opened.verify()


def test_a_damaged_setting_or_column_name_is_found_and_never_dropped(gallery, tmp_path):
    other = shutil.copytree(gallery, tmp_path / "other")
    harm(gallery, "UPDATE meta SET value = '77' WHERE name = 'revision'")
    file = other / "gallery.sqlite"
    file.write_bytes(file.read_bytes().replace(b"camera_from TEXT", b"camera_frol TEXT"))
    for folder, cause in ((gallery, "settings"), (other, "definition of a table")):
        with pytest.raises(DicoError, match=f"{cause}.*Restore"):
            dico_edge.repair(folder, drop_damaged=True)
        with pytest.raises(DicoError, match=f"{folder} is damaged.*{cause}"):
            dico_edge.backup(folder, tmp_path / "copy")
