"""Which files a watched folder offers. Unless a test starts them there are no notifications, as on a network share."""

import os
import shutil
import threading

import pytest

from dico_edge.footage.metadata.discovery import discover
from dico_edge.live.inputs.file_events import notify
from dico_edge.live.inputs.folder import Folder
from tests.support.waiting import until


@pytest.fixture
def folder(tmp_path, monkeypatch):
    for name, value in {
        "QUIET_SECONDS": 0,
        "SWEEP_SECONDS": 0,
        "SWEEP_CPU_SHARE": float("inf"),
        "_FILES_A_SLICE": 3,
    }.items():
        monkeypatch.setattr(f"dico_edge.live.inputs.folder.{name}", value)
    for name in ("a/1.mp4", "a/2.mp4", "b/c/3.mp4", "notes.txt", ".hidden/4.jpg", "gallery/vectors-0.i8"):
        write(tmp_path / "in" / name)
    (tmp_path / "in" / "a" / "loop").symlink_to(tmp_path / "in")
    return Folder(tmp_path / "in", tmp_path / "in" / "gallery")


def write(path, data=b"x"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)


def news(folder):
    polls = [folder.poll() for _ in range(30)]
    return [item for each in polls for item in each.ready], sorted(path for each in polls for path in each.gone)


def test_a_sweep_offers_what_indexing_would_and_then_only_changes(folder):
    root = folder.root
    assert sorted(news(folder)[0], key=lambda item: item.path) == discover([root], [root / "gallery"])
    assert news(folder) == ([], [])
    write(root / "a" / "1.mp4", b"longer")
    (root / "a" / "2.mp4").unlink()
    shutil.rmtree(root / "b")
    ready, gone = news(folder)
    assert [(item.path.name, item.size) for item in ready] == [("1.mp4", 6)]
    assert gone == [f"{root}/a/2.mp4", f"{root}/b/c/3.mp4"]


def test_a_share_that_is_away_has_lost_nothing(folder):
    news(folder)
    away = folder.root.rename(folder.root.with_name("away"))
    (warning,), gone = news(folder)
    assert (warning.path, warning.problem, gone) == (folder.root, "unreadable folder", [])
    folder.root.mkdir()
    assert news(folder) == ([], [str(folder.root)])  # The warning, and none of the files.
    away.replace(folder.root)
    assert news(folder)[0] == []


def test_what_an_earlier_run_read_is_not_offered_again(folder):
    first, *rest = discover([folder.root], [folder.root / "gallery"])
    folder.knows([(str(first.path), None), *((str(item.path), item.stamp) for item in rest)])
    assert news(folder) == ([first], [])


def test_a_notification_brings_a_new_file_with_no_sweep_and_no_look_at_the_others(folder, monkeypatch):
    news(folder)
    monkeypatch.setattr(Folder, "_sweep_a_slice", lambda _: None)
    looked, stat, stop, ready = set(), os.stat, threading.Event(), set()
    monkeypatch.setattr(os, "stat", lambda path, **options: looked.add(str(path)) or stat(path, **options))
    watcher = threading.Thread(target=notify, args=(folder.root, folder.touched, stop))
    watcher.start()

    def arrives(name):
        ready.update(item.path.name for item in news(folder)[0])
        return name in ready

    try:
        until(lambda: write(folder.root / "b" / "5.mp4") or arrives("5.mp4"))
        write(folder.root.with_name("elsewhere") / "6.mp4")
        folder.root.with_name("elsewhere").rename(folder.root / "moved")
        until(lambda: arrives("6.mp4"), 10)
    finally:
        stop.set()
        watcher.join()
    assert ready == {"5.mp4", "6.mp4"} and not any(path.endswith("1.mp4") for path in looked)
