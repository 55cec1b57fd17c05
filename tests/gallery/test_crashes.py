"""After kill -9 or a full disk, the gallery opens with all that was committed, and a rerun finishes the job."""

import json
import random
import shutil
import signal
from contextlib import closing

import pytest

import dico_edge
from dico_edge.gallery.store import Gallery, is_gallery
from dico_edge.indexing import file_scan
from dico_edge.indexing.intake import Intake
from dico_edge.runtime.bundle import Bundle
from tests.support import crashing, drawn
from tests.support.galleries import all_bytes, contents, made_up, people, sql
from tests.support.needs import FORMAT_2
from tests.support.sites import SiteModel, write_site

REACHED = {
    "index": (
        *("intake", "database", "files", "sources", "vectors", "pictures", "scan_index", "store", "tombstones"),
        *(
            "linker",
            "appearances",
            "links",
            "groups",
            "static_objects",
            "held_repeats",
            "coverage_periods",
            "status",
            "cases",
        ),
        "checksums",
        "days",
        "counters",
    ),
    "split": ("splits", "groups", "audit"),
    "link": ("linker", "links", "groups"),
    "learn": ("site_learner", "track_samples", "relinking", "groups"),
    "forget": ("erasure", "tombstones", "sources", "scan_index", "database", "audit", "wiping", "sqlite_file"),
    "cap": ("upkeep",),
    "live": ("clips",),
    "zone": ("zones",),
    "blur": ("blur_areas", "audit"),
    "rebuild": ("rebuild_staging", "vectors", "scan_index"),
    "repair": ("repair", "path_extents", "scan_index"),
    "caption": ("captions", "audit"),
    "alert": ("alerts", "audit"),
    "second": ("second_vectors",),
    "user": ("accounts", "audit"),
    "inbox": ("inbox", "alert_photos"),
}


@pytest.fixture(scope="module")
def crash():
    with closing(crashing.Crasher()) as crasher:
        yield crasher


def kill_points(crash, work, each, *arguments):
    """Run a command to its end, and return some lines to kill it at in each of the writers that it must reach."""
    lines = json.loads(crash("count", 0, *arguments).stdout.splitlines()[-1])
    assert [module for module in REACHED[work] if lines.get(module, 0) < each] == []
    source = random.Random(0)
    return [f"{module}:{line}" for module in REACHED[work] for line in source.sample(range(1, lines[module] + 1), each)]


def test_every_writer_is_killed_by_some_test():
    migration = {"migrations", "grey", "audit_chain"}  # test_migrations.py kills it at each statement.
    assert {module for modules in REACHED.values() for module in modules} | migration == set(crashing.WRITERS.values())


@pytest.fixture
def indexing(bundle, site, monkeypatch):
    monkeypatch.setattr(file_scan, "COMMIT_SECONDS", crashing.COMMIT_SECONDS)
    return "index", site, "--model", bundle, "--backend", "cpu", "--precision", "fp32", "--gallery"


def finishes(index, site, path, whole):
    """Check what a crash left and run again. Returns whether that resumed inside a file."""
    resumed = False
    if is_gallery(path):
        assert contents(path).items() <= whole.items()
        resumed = bool(sql(path, "SELECT 1 FROM sources WHERE resume IS NOT NULL"))
        assert not resumed or dico_edge.info(path)["coverage"]["skipped"]
    index(site, path)
    assert contents(path) == whole
    assert dico_edge.info(path)["coverage"]["seconds"] == 22
    return resumed


@pytest.mark.slow
def test_indexing_survives_being_killed_anywhere(crash, indexing, index, site, tmp_path):
    points = kill_points(crash, "index", 4, *indexing, tmp_path / "whole")
    whole, resumed = contents(tmp_path / "whole"), 0
    assert len(whole) == 5
    for point in points:
        assert crash("kill", point, *indexing, tmp_path / str(point)).returncode == -signal.SIGKILL
        resumed += finishes(index, site, tmp_path / str(point), whole)
    assert resumed >= 10


def test_a_resumed_run_does_not_detect_again_on_what_was_committed(index, tmp_path, monkeypatch):
    clip = drawn.write_video(
        tmp_path / "gate.mp4", 45, [*drawn.THREE_WALKS, drawn.Walk(drawn.RED_BLUE, (40, 43))], fps=5
    )
    detect, store, calls = dico_edge.Model.detect, Intake.store, []

    def interrupted(intake, task, batch):
        if batch.complete:
            raise KeyboardInterrupt
        store(intake, task, batch)

    monkeypatch.setattr(dico_edge.Model, "detect", lambda *given: calls.append(1) or detect(*given))
    index(clip, tmp_path / "whole")
    whole = len(calls)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Intake, "store", interrupted)
        index(clip)
    calls.clear()
    index(clip)
    assert 0 < len(calls) < whole / 2  # One walk of the four.
    assert contents(tmp_path / "gallery") == contents(tmp_path / "whole")


def test_erasure_is_all_or_nothing_wherever_it_is_killed(crash, gallery, search, tmp_path):
    sighting, whole = search(drawn.describe(drawn.BLUE_RED)).hits[0].id, contents(gallery)
    forget, outcomes = ("forget", "--id", sighting, "--yes", "--gallery"), set()
    points = kill_points(crash, "forget", 4, *forget, shutil.copytree(gallery, tmp_path / "whole"))
    erased = contents(tmp_path / "whole")
    for point in points:
        path = shutil.copytree(gallery, tmp_path / str(point))
        assert crash("kill", point, *forget, path).returncode == -signal.SIGKILL
        left = contents(path)
        assert left in (whole, erased)
        outcomes.add(len(left))
        if left == whole:
            dico_edge.forget(path, ids=sighting)
        assert contents(path) == erased and whole[sighting].vector[:24] not in all_bytes(path)
        assert len(list(path.glob("vectors-*"))) == 1
    assert outcomes == {4, 5}


def test_learning_that_is_killed_anywhere_is_finished_by_the_next_indexer(crash, tmp_path):
    with SiteModel() as model:
        gallery = write_site(tmp_path / "gallery", model)
    whole = shutil.copytree(gallery, tmp_path / "whole")
    for point in kill_points(crash, "learn", 3, "learn", "--gallery", whole):
        path = shutil.copytree(gallery, tmp_path / point)
        assert crash("kill", point, "learn", "--gallery", path).returncode == -signal.SIGKILL
        with Gallery(path) as opened:
            opened.verify()
            opened.learner.keep_up()
        assert people(path) == people(whole) != people(gallery)


def test_a_rebuild_is_all_or_nothing_wherever_it_is_killed(crash, gallery, bundle, tmp_path):
    other = shutil.copytree(bundle, tmp_path / "other")
    manifest = Bundle(other).manifest
    manifest.fingerprint = "other"
    manifest.write(other)
    rebuild = ("index", "--rebuild", "--model", other, "--backend", "cpu", "--precision", "fp32", "--gallery")
    points = kill_points(crash, "rebuild", 3, *rebuild, shutil.copytree(gallery, tmp_path / "whole"))
    for point in points:
        path = shutil.copytree(gallery, tmp_path / point)
        assert crash("kill", point, *rebuild, path).returncode == -signal.SIGKILL
        assert contents(path).keys() == contents(gallery).keys()
        dico_edge.index((), path, model=other, rebuild=True, backend="cpu", precision="fp32")
        ((label, count),) = sql(path, "SELECT fingerprint, count(*) FROM vectors GROUP BY 1")
        assert (label.removeprefix("next "), count, len(list(path.glob("vectors-*")))) == ("other", 5, 1)


def test_dropping_a_damaged_sighting_is_all_or_nothing_wherever_it_is_killed(crash, gallery, tmp_path):
    sql(gallery, "UPDATE pictures SET jpeg = x'00' WHERE key = 2", as_damage=True)
    command = ("repair", "--drop-damaged", "--gallery")
    for point in kill_points(crash, "repair", 3, *command, shutil.copytree(gallery, tmp_path / "whole")):
        path = shutil.copytree(gallery, tmp_path / point)
        assert crash("kill", point, *command, path).returncode == -signal.SIGKILL
        with Gallery(path) as opened:
            assert len(opened.scan().snapshot.rows) == len(list(opened.sightings)) == 5 - len(opened.audit.entries())
        assert dico_edge.repair(path, drop_damaged=True) == 4 and contents(path) == contents(tmp_path / "whole")


@pytest.fixture
def walk(index, tmp_path):
    """One walk through three files."""
    for number in range(3):
        places = (0.1 + 0.25 * number, 0.35 + 0.25 * number)
        name = f"gate_20260310T22000{2 * number}Z.mp4"
        drawn.write_video(tmp_path / "walk" / name, 2, [drawn.Walk(drawn.RED_BLUE, (0, 2), places)])
    index(tmp_path / "walk")
    return tmp_path / "gallery"


def test_a_run_that_is_killed_while_linking_resumes_to_the_same_people(crash, walk, indexing, index, tmp_path):
    command = ("index", tmp_path / "walk", *indexing[2:])
    for point in kill_points(crash, "link", 2, *command, tmp_path / "whole"):
        assert crash("kill", point, *command, tmp_path / point).returncode == -signal.SIGKILL
        index(tmp_path / "walk", tmp_path / point)
        assert people(tmp_path / point) == people(walk) and len(people(walk)) == 1


def test_a_split_is_all_or_nothing_wherever_it_is_killed(crash, walk, tmp_path):
    ((first, middle, last),) = before = people(walk)
    command = ("split", middle, "--gallery")
    for point in kill_points(crash, "split", 2, *command, shutil.copytree(walk, tmp_path / "whole")):
        path = shutil.copytree(walk, tmp_path / point)
        assert crash("kill", point, *command, path).returncode == -signal.SIGKILL
        assert (people(path), len(dico_edge.audit(path))) in ((before, 0), ({(first, last), (middle,)}, 1))


def test_linking_that_is_killed_is_finished_by_the_next_search(crash, walk, search, tmp_path):
    before = people(walk)
    for point in kill_points(crash, "link", 2, "link", "--gallery", shutil.copytree(walk, tmp_path / "whole")):
        path = shutil.copytree(walk, tmp_path / point)
        assert crash("kill", point, "link", "--gallery", path).returncode == -signal.SIGKILL
        assert len(search("red", path, people=True).people) == 1 and people(path) == before


@pytest.mark.parametrize("work", ["caption", "alert"])
def test_a_caption_or_an_alert_is_never_stored_without_its_audit_line(crash, gallery, tmp_path, work):
    given = [next(iter(contents(gallery))), "red"] if work == "caption" else ["red", "--webhook", "http://127.0.0.1/"]
    command = (work, *given, "--gallery")
    for point in kill_points(crash, work, 3, *command, shutil.copytree(gallery, tmp_path / "whole")):
        path = shutil.copytree(gallery, tmp_path / point)
        assert crash("kill", point, *command, path).returncode == -signal.SIGKILL
        assert len(sql(path, f"SELECT * FROM {work}s")) == len(dico_edge.audit(path))


def test_a_user_is_never_stored_without_a_line_in_an_unbroken_log(crash, gallery, tmp_path):
    command = ("user", "add", "kim", "--role", "viewer", "--no-password", "--gallery")
    for point in kill_points(crash, "user", 3, *command, shutil.copytree(gallery, tmp_path / "whole")):
        path = shutil.copytree(gallery, tmp_path / point)
        assert crash("kill", point, *command, path).returncode == -signal.SIGKILL
        assert len(dico_edge.users(path)) == len(dico_edge.audit(path)) and dico_edge.verify_audit(path)["intact"]


def test_a_judgement_keeps_its_audit_line_and_a_removed_alert_loses_its_photo(crash, gallery, tmp_path):
    for point in kill_points(crash, "inbox", 6, "inbox", shutil.copytree(gallery, tmp_path / "whole")):
        path = shutil.copytree(gallery, tmp_path / point)
        assert crash("kill", point, "inbox", path).returncode == -signal.SIGKILL
        actions = [entry["action"] for entry in dico_edge.audit(path)]
        assert len(sql(path, "SELECT * FROM inbox WHERE status = 'confirmed'")) == actions.count("judge")
        is_kept = "alert" in actions and "unalert" not in actions
        assert (crashing.PHOTO_VECTOR.tobytes() in all_bytes(path)) == is_kept


def test_a_blur_area_is_never_stored_without_its_audit_line(crash, gallery, tmp_path):
    sighting = next(iter(contents(gallery)))
    command = ("blur", dico_edge.case("theft", add=sighting)["id"], sighting)
    for point in kill_points(crash, "blur", 2, *command, shutil.copytree(gallery, tmp_path / "whole")):
        path = shutil.copytree(gallery, tmp_path / point)
        assert crash("kill", point, *command, path).returncode == -signal.SIGKILL
        logged = [entry for entry in dico_edge.audit(path) if "blurred" in entry["detail"]]
        assert len(sql(path, "SELECT * FROM blur_areas")) == len(logged)


def test_a_thorough_search_that_is_killed_leaves_the_same_answer_for_the_next(crash, gallery, tmp_path, monkeypatch):
    def scores(path):
        found = dico_edge.search("a red top", gallery=path, thorough=True, backend="cpu", precision="fp32")
        return {hit.id: hit.levels["second"] for hit in found.hits}

    command = ("second", FORMAT_2 / "bundle")
    monkeypatch.setenv("DICO_EDGE_SECOND_MODEL", str(command[1]))
    for point in kill_points(crash, "second", 3, *command, shutil.copytree(gallery, tmp_path / "whole")):
        path = shutil.copytree(gallery, tmp_path / point)
        assert crash("kill", point, *command, path).returncode == -signal.SIGKILL
        assert scores(path) == scores(tmp_path / "whole") != {}


def test_a_cap_that_is_killed_is_kept_by_the_next_command(crash, model, tmp_path):
    with Gallery.for_indexing(tmp_path / "gallery", model.bundle) as opened:
        made_up(opened, "gate", 10, recorded=1.7e9, picture_bytes=150_000)
    command = ("retention", "--max-size", "1MB", "--yes", "--gallery")
    for point in kill_points(crash, "cap", 3, *command, shutil.copytree(opened.path, tmp_path / "whole")):
        path = shutil.copytree(opened.path, tmp_path / point)
        assert crash("kill", point, *command, path).returncode == -signal.SIGKILL
        dico_edge.size_cap(path, "1MB")
        assert contents(path) == contents(tmp_path / "whole") and "gate-9" in contents(path)


def test_a_live_sighting_outlives_a_kill_while_its_clip_is_stored(crash, bundle, tmp_path):
    def clips_in(path):
        with Gallery(path) as opened:
            return [opened.clips.of(seen.id) is not None for seen in opened.sightings]

    outcomes = []
    for point in kill_points(crash, "live", 4, "live", bundle, tmp_path / "whole"):
        assert crash("kill", point, "live", bundle, tmp_path / point).returncode == -signal.SIGKILL
        outcomes.append(clips_in(tmp_path / point))
    assert clips_in(tmp_path / "whole") == [True]
    assert outcomes.count([False]) >= 3 and [True] not in outcomes  # One line runs as the gallery opens.


def test_naming_a_zone_is_all_or_nothing_wherever_it_is_killed(crash, gallery, tmp_path):
    command = ("zone", "door", "0,0,0.5,1", "--camera", "gate", "--gallery")
    for point in kill_points(crash, "zone", 2, *command, shutil.copytree(gallery, tmp_path / "whole")):
        path = shutil.copytree(gallery, tmp_path / point)
        assert crash("kill", point, *command, path).returncode == -signal.SIGKILL
        assert dico_edge.zone(gallery=path) in ([], dico_edge.zone(gallery=tmp_path / "whole"))


@pytest.mark.parametrize("room", [20_000, 120_000, 300_000, 600_000])
def test_a_full_disk_is_named_and_loses_nothing(crash, indexing, index, site, gallery, tmp_path, room):
    ran = crash("fill", room, *indexing, tmp_path / "full")
    assert ran.returncode == 1 and "full" in ran.stderr.splitlines()[-1] and "Traceback" not in ran.stderr
    finishes(index, site, tmp_path / "full", contents(gallery))


def test_a_gallery_on_a_full_disk_can_still_be_searched(crash, gallery):
    ran = crash("fill", 0, "search", "red", "--gallery", gallery, "--precision", "fp32")
    assert ran.returncode == 0 and ran.stdout.count("gate_") == 3 and "not in the audit log" in ran.stderr
