"""After kill -9 or a full disk, the gallery opens with all that was committed, and a rerun finishes the job."""

import random
import shutil
import signal
import subprocess
import sys

import pytest

import dico_edge
from dico_edge.gallery import file_scan
from dico_edge.gallery.store import Gallery, is_gallery
from tests.support import crashing, drawn, needs
from tests.support.galleries import all_bytes, contents


def crash(mode, point, *arguments):
    command = [sys.executable, "-m", crashing.__name__, mode, point, *arguments]
    return subprocess.run(list(map(str, command)), cwd=needs.ROOT, capture_output=True, text=True, check=False)


@pytest.fixture
def indexing(bundle, site, monkeypatch):
    monkeypatch.setattr(file_scan, "COMMIT_SECONDS", crashing.COMMIT_SECONDS)
    return "index", site, "--model", bundle, "--backend", "cpu", "--precision", "fp32", "--gallery"


def finishes(index, site, path, whole):
    """Check what a crash left and run again. Returns whether that resumed inside a file."""
    resumed = False
    if is_gallery(path):
        assert contents(path).items() <= whole.items()
        with Gallery(path) as opened:
            resumed = bool(opened.db.value("SELECT count(*) FROM sources WHERE resume IS NOT NULL"))
        assert not resumed or dico_edge.info(path)["coverage"]["skipped"]
    index(site, path)
    assert contents(path) == whole
    assert dico_edge.info(path)["coverage"]["seconds"] == 22
    return resumed


@pytest.mark.slow
def test_indexing_survives_being_killed_anywhere(indexing, index, site, tmp_path):
    lines = int(crash("kill", 0, *indexing, tmp_path / "whole").stdout.split()[-1])
    whole, resumed = contents(tmp_path / "whole"), 0
    assert len(whole) == 5
    for point in random.Random(0).sample(range(1, lines), 36):
        assert crash("kill", point, *indexing, tmp_path / str(point)).returncode == -signal.SIGKILL
        resumed += finishes(index, site, tmp_path / str(point), whole)
    assert resumed >= 10


def test_a_resumed_run_does_not_detect_again_on_what_was_committed(index, site, indexing, monkeypatch):
    detect, calls = dico_edge.Model.detect, []

    def failing(model, pictures):
        calls.append(pictures)
        if len(calls) == 25:
            raise KeyboardInterrupt
        return detect(model, pictures)

    monkeypatch.setattr(dico_edge.Model, "detect", failing)
    with pytest.raises(KeyboardInterrupt):
        index(next(site.glob("gate*")))
    (result,) = index(next(site.glob("gate*"))).files
    assert len(calls) - result.detected_frames <= 3 * crashing.COMMIT_SECONDS + 1


def test_erasure_is_all_or_nothing_wherever_it_is_killed(gallery, search, tmp_path):
    sighting, whole = search(drawn.describe(drawn.BLUE_RED)).hits[0].id, contents(gallery)
    forget, outcomes = ("forget", "--id", sighting, "--yes", "--gallery"), set()
    lines = int(crash("kill", 0, *forget, shutil.copytree(gallery, tmp_path / "whole")).stdout.split()[-1])
    erased = contents(tmp_path / "whole")
    for point in random.Random(0).sample(range(1, lines), 24):
        path = shutil.copytree(gallery, tmp_path / str(point))
        assert crash("kill", point, *forget, path).returncode == -signal.SIGKILL
        left = contents(path)
        assert left in (whole, erased)
        outcomes.add(len(left))
        if left == whole:
            dico_edge.forget(path, ids=sighting)
        assert contents(path) == erased and whole[sighting][2][:24] not in all_bytes(path)
        assert len(list(path.glob("vectors-*"))) == 1
    assert outcomes == {4, 5}


@pytest.mark.parametrize("room", [20_000, 120_000, 300_000, 600_000])
def test_a_full_disk_is_named_and_loses_nothing(indexing, index, site, gallery, tmp_path, room):
    ran = crash("fill", room, *indexing, tmp_path / "full")
    assert ran.returncode == 1 and "full" in ran.stderr.splitlines()[-1] and "Traceback" not in ran.stderr
    finishes(index, site, tmp_path / "full", contents(gallery))


def test_a_gallery_on_a_full_disk_can_still_be_searched(gallery):
    ran = crash("fill", 0, "search", "red", "--gallery", gallery, "--precision", "fp32")
    assert ran.returncode == 0 and ran.stdout.count("gate_") == 3 and "not in the audit log" in ran.stderr
