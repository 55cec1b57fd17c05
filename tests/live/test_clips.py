"""The clips that live sightings keep."""

import io
import json
import time
import zipfile

import av
import numpy as np
import pytest

import dico_edge
from dico_edge.footage.decode import ring_buffer
from dico_edge.footage.frames import MASK_COLOUR
from dico_edge.footage.settings import ScanSettings
from dico_edge.gallery.records import StoredClip
from dico_edge.gallery.store import Gallery
from dico_edge.live import clips
from tests.support import drawn
from tests.support.drawn import Walk
from tests.support.galleries import all_bytes, made_up, sql
from tests.support.rig import rig
from tests.support.scripted_camera import ADDRESS
from tests.support.serving import client_of

WALK = Walk(drawn.RED_BLUE, (3, 11), (0.15, 0.6))
CORNER = ((0, 0), (0.3, 0), (0.3, 0.2), (0, 0.2))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "gallery"


def kept(model, path, seconds, walks=(WALK,), **options):
    """The first sighting's id."""
    with rig(model, path, clip_seconds=seconds, **options) as live:
        live.play(walks, 15).stop()
        return min(live.gallery.sightings, key=lambda seen: seen.start).id


def frames_of(mp4):
    with av.open(io.BytesIO(mp4)) as clip:
        return [(frame.time, frame.to_ndarray(format="rgb24")) for frame in clip.decode(video=0)]


def chest_of(walk, second, pixels):
    return pixels[round(0.5 * len(pixels)), round(walk.box(second)[::2].mean() * pixels.shape[1])]


def test_a_clip_is_as_long_as_asked_and_masked_and_in_time_with_its_path(model, path):
    sighting = kept(model, path, 4, masks=(CORNER,))
    with client_of(path, model) as client:
        facts = client.get(f"/api/sightings/{sighting}").json()
        start, end = facts["clip"]
        assert end - start == pytest.approx(4, abs=0.2) and start <= facts["view"][0] <= end
        for zero, asked in ((start, {}), (start + 2, {"start": start + 2})):
            frames = frames_of(client.get(f"/api/sightings/{sighting}/clip.mp4", params=asked).content)
            assert frames[-1][0] == pytest.approx(end - zero, abs=0.2)
            for second, pixels in frames:
                is_red = np.allclose(chest_of(WALK, zero + second, pixels), drawn.COLOURS["red"], atol=25)
                assert is_red == (3 <= round(zero + second, 3) <= 11)
                assert np.allclose(pixels[20, 40], MASK_COLOUR, atol=8)


def test_none_is_kept_unless_asked_for(model, path):
    sighting = kept(model, path, 0)
    with client_of(path, model) as client:
        assert client.get(f"/api/sightings/{sighting}").json()["clip"] is None
        assert client.get(f"/api/sightings/{sighting}/clip.mp4").status_code == 404


@pytest.mark.parametrize("seconds", [-1, 31, float("nan")])
def test_an_impossible_length_is_refused(bundle, path, seconds):
    with pytest.raises(dico_edge.UsageError, match="from 0 to 30 seconds"):
        dico_edge.watch(ADDRESS, path, model=bundle, clip=seconds)


def test_a_case_holds_the_clip_and_redacts_it(model, path, tmp_path):
    bystander = Walk(drawn.GREEN_PURPLE, (5, 10), (0.92, 0.8))
    sighting = kept(model, path, 30, [WALK, bystander])
    for redact in (False, True):
        dico_edge.case("Theft", path, add=sighting, out=tmp_path / f"{redact}.zip", redact=redact)
        with zipfile.ZipFile(tmp_path / f"{redact}.zip") as archive:
            (handed,) = json.loads(archive.read("case.json"))["sightings"]
            frames = frames_of(archive.read(handed["file"]))
        second, pixels = frames[30]
        assert (handed["clip_start"], second) == (2, 5)
        assert np.allclose(chest_of(WALK, 7, pixels), drawn.COLOURS["red"], atol=25)
        head = pixels[86, round(bystander.box(7)[::2].mean() * 320)]
        assert np.allclose(head, (170, 110, 80), atol=25) != redact


@pytest.mark.parametrize("way", ["forget", "retention"])
def test_a_clip_is_in_backups_and_is_wiped_with_its_sighting(model, path, tmp_path, monkeypatch, way):
    sighting = kept(model, path, 5)
    dico_edge.backup(path, tmp_path / "copy")
    ((mp4,),) = sql(tmp_path / "copy", "SELECT mp4 FROM clips")
    assert mp4[1000:1200] in all_bytes(path)
    if way == "forget":
        dico_edge.forget(path, ids=sighting)
    else:
        monkeypatch.setattr(time, "time", lambda now=time.time: now() + 7200)
        dico_edge.retention(path, "1h")
    assert mp4[1000:1200] not in all_bytes(path) and sql(path, "SELECT * FROM clips") == []


def test_clips_count_towards_the_cap_and_damage_to_one_is_found(model, path):
    with Gallery.for_indexing(path, model.bundle) as gallery:
        records = made_up(gallery, "gate", 10, recorded=time.time() - 1000)
        ((without_clips,),) = sql(path, "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size")
        for record in records:
            gallery.clips.put(record.id, StoredClip(0, 2, bytes(300_000)))
        gallery.upkeep.set_cap(without_clips + 1_700_000, "room for five clips")
        gallery.upkeep.run()
        assert [seen.id for seen in gallery.sightings] == [f"gate-{number}" for number in range(5, 10)]
        sql(path, "UPDATE clips SET mp4 = x'00'")
        with pytest.raises(dico_edge.DicoError, match="one of the clips"):
            gallery.verify()


def test_a_ring_buffer_is_bounded_in_time_and_in_bytes_and_is_upright(monkeypatch):
    frame = av.VideoFrame.from_ndarray(drawn.scene([], 0, (24, 32)), "rgb24")
    frames = ring_buffer.RingBuffer(ScanSettings(rotate=90))
    for number in range(1500):
        frames.add(number / 25, frame, 1.0)
    shots = frames.between(0, 60)
    assert (len(shots), shots[0].time) == (pytest.approx(45 * 6, abs=1), pytest.approx(15, abs=0.2))
    assert clips.from_jpeg(shots[0].jpeg).shape == (32, 24, 3)
    monkeypatch.setattr(ring_buffer, "BUFFER_BYTES", 5 * len(shots[0].jpeg))
    frames.add(60, frame, 1.0)
    assert len(frames.between(0, 60)) == 5


def test_a_sighting_is_stored_with_no_clip_when_too_many_are_waiting(model, path, monkeypatch, caplog):
    monkeypatch.setattr(clips, "MOST_WAITING_BYTES", 1000)
    assert kept(model, path, 5) and sql(path, "SELECT * FROM clips") == []
    assert "Encoding clips has fallen behind" in caplog.text
