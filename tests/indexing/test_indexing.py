import json
import os
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import dico_edge
from dico_edge.gallery.store import sole_indexer
from dico_edge.indexing.options import IndexOptions
from dico_edge.indexing.profiles import Profile, Profiles
from tests.support import drawn, needs
from tests.support.galleries import all_bytes, contents


@pytest.fixture
def clip(site, tmp_path):
    (tmp_path / "in").mkdir()
    return Path(shutil.copy2(next(site.glob("gate*")), tmp_path / "in" / "gate.mp4"))


def outcome(report):
    return [(Path(result.source).name, result.status, result.sightings) for result in report.files]


def test_a_second_run_skips_what_is_unchanged_but_not_another_rate(index, search, clip):
    before = clip.read_bytes(), clip.stat().st_mtime_ns
    assert outcome(index(clip, camera="north")) == [("gate.mp4", "indexed", 3)]
    again = index(clip)
    assert outcome(again) == [("gate.mp4", "unchanged", 3)] and again.runtime == {}
    assert outcome(index(clip, fps=5)) == [("gate.mp4", "indexed", 3)]
    hits = search("red", footage=clip).hits
    assert {hit.camera for hit in hits} == {"north"} and len(hits[0].path) > 12
    assert (clip.read_bytes(), clip.stat().st_mtime_ns) == before


def test_a_copy_and_a_move_are_recognised(index, search, clip):
    index(clip)
    shutil.copy2(clip, clip.with_name("copy.mp4"))
    assert outcome(index(clip.parent)) == [("copy.mp4", "duplicate", 0), ("gate.mp4", "unchanged", 3)]
    moved = clip.rename(clip.parent.parent / "moved.mp4")
    assert outcome(index(moved)) == [("moved.mp4", "unchanged", 3)]
    assert [(hit.source, hit.camera) for hit in search("red").hits] == [(str(moved), "gate")] * 3


def test_a_changed_file_replaces_its_sightings(index, clip, tmp_path):
    index(clip)
    old = contents(tmp_path / "gallery")
    drawn.write_video(clip, 4, [drawn.Walk(("orange", "black"), (1, 3))])
    assert index(clip).sightings == 1
    assert not any(pictures[1] in all_bytes(tmp_path / "gallery") for *_, pictures in old.values())


def test_a_caption_outlives_indexing_at_another_rate(index, search, clip, tmp_path):
    index(clip)
    dico_edge.caption(search(drawn.describe(drawn.BLUE_RED)).hits[0].id, "blue top", tmp_path / "gallery")
    index(clip, fps=2)
    dico_edge.dataset(tmp_path / "gallery", tmp_path / "data")
    (described,) = {path.name.partition("-")[0] for path in (tmp_path / "data" / "imgs").iterdir()}
    assert described == search(drawn.describe(drawn.BLUE_RED)).hits[0].id


def test_reading_several_files_at_once_changes_nothing(index, site, gallery, tmp_path):
    index(site, tmp_path / "together", jobs=3)
    assert contents(tmp_path / "together") == contents(gallery)


def test_ready_made_crops_find_themselves(index, search, figures):
    crops = sorted((figures / "imgs").glob("*_0.png"))
    assert index(crops, crops=True).sightings == 36
    for crop in crops[::7]:
        (hit,) = search(like=crop, top=1).hits
        assert (hit.source, hit.path) == (str(crop), [[0, 0, 0, 1, 1]])


def test_loops_pipes_and_unreadable_folders_do_not_stop_a_run(index, clip, monkeypatch):
    folder = clip.parent
    (folder / "loop").symlink_to(folder)
    (folder / "self.mp4").symlink_to(folder / "self.mp4")
    (folder / "locked").mkdir()
    os.mkfifo(folder / "pipe.mp4")
    (folder / "list.mp4").write_text("ffconcat version 1.0\nfile gate.mp4\n")
    listing = Path.iterdir

    def refuse(path):  # Permissions do not stop root, as which CI runs.
        if path.name == "locked":
            raise PermissionError(13, "Permission denied")
        return listing(path)

    monkeypatch.setattr(Path, "iterdir", refuse)
    assert {Path(result.source).name: result.warnings for result in index(folder).files} == {
        "gate.mp4": [],
        "list.mp4": ["not a video or image"],
        "locked": ["unreadable folder: Permission denied"],
        "pipe.mp4": ["not a regular file"],
        "self.mp4": ["unreadable: Too many levels of symbolic links"],
    }


def test_a_growing_file_waits_for_the_next_run(index, search, clip):
    growing, done = drawn.write_video(clip.with_name("live.ts"), 4, drawn.THREE_WALKS), threading.Event()

    def grow():
        while not done.wait(0.05):
            with growing.open("ab") as file:
                file.write(b"\x47\x1f\xff\x10" + bytes(184))

    growing.touch()
    writer = threading.Thread(target=grow)
    writer.start()
    try:
        index(clip.parent)
    finally:
        done.set()
        writer.join()
    assert "still being written" in search("red").coverage["skipped"][0]["cause"]
    assert outcome(index(clip.parent))[1] == ("live.ts", "indexed", 1)
    assert search("red").coverage["skipped"] == []


def test_a_run_that_reads_nothing_fails_with_each_cause(cli, bundle, tmp_path):
    Image.new("1", (12000, 11000)).save(tmp_path / "huge.png")
    ran = cli("index", drawn.backdate(tmp_path / "huge.png"), "--model", bundle, "--json", status=1)
    assert "120 megapixels" in ran.json["files"][0]["warnings"][0] and "Nothing could be read" in ran.err


def test_a_second_writer_gets_a_clear_message_while_searches_go_on(cli, search, gallery, clip):
    with sole_indexer(gallery):
        assert "already writing" in cli("index", clip, status=1).err
        assert search("red").hits


@pytest.mark.skipif(sys.platform != "linux", reason="It reads /proc")
def test_a_recording_ten_times_as_long_takes_no_more_memory(tmp_path, bundle):
    script = (
        "import sys, dico_edge;"
        "report = dico_edge.index(sys.argv[1], sys.argv[1] + '.g', model=sys.argv[2], precision='fp32');"
        "print(report.sightings, open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
    )
    found = []
    for seconds in (48, 480):
        walks = [drawn.Walk(drawn.RED_BLUE, (start, start + 3)) for start in range(0, seconds, 6)]
        walks = [drawn.Walk(walk.outfit, walk.times, (0.4, 0.9)) for walk in walks]
        clip = drawn.write_video(
            tmp_path / f"{seconds}.mp4",
            seconds,
            [*walks, drawn.Walk(drawn.BLUE_RED, (0, 1, seconds), (0.2, 0.1, 0.1))],
            fps=3,
        )
        printed = subprocess.run([sys.executable, "-c", script, clip, bundle], check=True, capture_output=True).stdout
        found.append(np.array(printed.split(), int))
    assert [sightings for sightings, _ in found] == [9, 84]
    assert found[1][1] < 1.2 * found[0][1]


def test_a_name_with_no_zone_is_read_in_the_systems_own(bundle, search, tmp_path):
    clip = drawn.write_video(tmp_path / "gate_20260710_220000.mp4", 5, drawn.THREE_WALKS)
    environment = needs.environment(TZ="America/New_York")

    def run(*arguments):
        command = [sys.executable, "-m", "dico_edge", *arguments, "--model", bundle, "--precision", "fp32", "--json"]
        return json.loads(subprocess.run(command, env=environment, check=True, capture_output=True).stdout)

    run("index", clip)
    assert [hit["time"] for hit in run("search", "red", "--between", "21:00-23:00")["hits"]] == [
        "2026-07-10T22:00:01-04:00"
    ]
    assert len(search("red", since="2026-07-11 02:00", timezone="UTC").hits) == 1


def test_new_masks_reach_only_their_own_cameras_files(tmp_path):
    usual, masks = Profile.of(IndexOptions()), [((0, 0), (1, 0), (1, 1))]
    folders = {tmp_path / name: Profile.of(IndexOptions(camera=name)) for name in ("gate", "yard")}
    profiles = Profiles(folders).with_masks("gate", masks, usual)
    assert [each.options.masks for each in profiles] == [tuple(masks), (), tuple(masks)]
