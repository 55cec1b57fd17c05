import io
import shutil
import time

import pytest

import dico_edge
from dico_edge.gallery.store import Gallery
from tests.support import drawn
from tests.support.galleries import all_bytes, contents, made_up

BLUE_RED = drawn.describe(drawn.BLUE_RED)


def pieces(data, size=24):
    """SQLite splits a value over pages, so a search for the whole of it could miss what is there."""
    return {data[start : start + size] for start in range(0, len(data) - size, 97)}


def test_a_byte_search_finds_neither_vector_thumbnail_nor_caption(cli, search, gallery):
    with Gallery(gallery) as reader:  # As a server would be, which keeps the journal alive.
        hit = search(BLUE_RED).hits[0]
        dico_edge.caption(hit.id, "the one with the zebra hat", gallery)
        stored = contents(gallery)
        _, _, vector, pictures = stored.pop(hit.id)
        scanned = reader.scan().snapshot.vectors[list(contents(gallery)).index(hit.id)].tobytes()
        others = b"".join(picture for *_, kept in stored.values() for picture in kept)
        traces = {piece for data in (vector, scanned, *pictures) for piece in pieces(data) if piece not in others}
        traces.add(b"zebra hat")
        before = all_bytes(gallery)
        assert sum(trace in before for trace in traces) > 0.9 * len(traces)
        size = (gallery / "gallery.sqlite").stat().st_size
        assert "The footage remains" in cli("forget", "--id", hit.id, "--yes").out
        after = all_bytes(gallery)
    assert [trace for trace in traces if trace in after] == []
    assert (gallery / "gallery.sqlite").stat().st_size < size
    assert contents(gallery) == stored


def test_what_was_erased_does_not_return_at_any_rate_or_under_any_name(index, search, gallery, site, tmp_path):
    dico_edge.forget(gallery, ids=search(BLUE_RED).hits[0].id)
    assert (
        dico_edge.forget(gallery, camera="yard") == dico_edge.forget(gallery, source=site / "door" / "visitor.jpg") == 1
    )
    copy = shutil.copytree(site, tmp_path / "copy")
    for footage, fps in ((site, 3), (site, 5), (copy, 2)):
        index(footage, fps=fps)
        assert sorted(round(hit.start) for hit in search("red").hits) == [1, 12]


def test_it_stays_erased_when_the_recording_grows(index, search, tmp_path):
    clip = drawn.write_video(tmp_path / "gate.ts", 16, drawn.THREE_WALKS)
    whole = clip.read_bytes()
    clip.write_bytes(whole[: len(whole) // 376 * 188])
    index(drawn.backdate(clip))
    dico_edge.forget(ids=search(drawn.describe(drawn.RED_BLUE)).hits[0].id)
    clip.write_bytes(whole)
    index(drawn.backdate(clip))
    assert sorted(round(hit.start) for hit in search("red").hits) == [7, 12]


def test_retention_erases_by_recording_time_and_coverage_says_so(cli, search, model, tmp_path):
    with Gallery.for_indexing(tmp_path / "gallery", model.bundle) as opened:
        made_up(opened, "old", 3, recorded=time.time() - 40 * 86400)
        made_up(opened, "edge", 20, recorded=time.time() - 30 * 86400 - 91)
        made_up(opened, "undated", 2)
    assert "30 days" in cli("retention", "30d", "--yes").out
    result = search("red", top=99)
    assert {hit.id for hit in result.hits} == {"undated-0", "undated-1", *(f"edge-{n}" for n in range(10, 20))}
    assert [gap["cause"] for gap in result.coverage["gaps"]] == ["erased"]
    assert [entry["detail"]["sightings"] for entry in dico_edge.audit() if entry["action"] == "erase"] == [13]


@pytest.mark.parametrize(("answer", "status", "left"), [("", 2, 5), ("n\n", 1, 5), ("y\n", 0, 2)])
def test_forget_asks_first(cli, gallery, monkeypatch, answer, status, left):
    monkeypatch.setattr("sys.stdin", io.StringIO(answer))
    assert "Erase 3 sightings" in cli("forget", "--camera", "gate", status=status).err
    assert cli("info", gallery, "--json").json["sightings"] == left
