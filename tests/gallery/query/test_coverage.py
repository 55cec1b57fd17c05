"""Merged coverage, against a count of every second of every file."""

import random
import time

import pytest

import dico_edge
from dico_edge.footage.frames import Gap
from dico_edge.footage.metadata.labels import SourceLabels
from dico_edge.gallery.db.database import Database
from dico_edge.gallery.erase import upkeep
from dico_edge.gallery.records import Batch, Origin
from dico_edge.gallery.store import Gallery
from dico_edge.reports.summary import indexing_progress
from dico_edge.searching.coverage import coverage
from dico_edge.searching.filters import Filter
from tests.support import months
from tests.support.galleries import made_up, sql

MIDNIGHT = months.BEGAN
STRETCHES = """SELECT camera, zone, day, still, begins, ends, seconds, sources, streams, warnings FROM stretches
               ORDER BY camera, day, still, begins"""


def commit(gallery, name, camera, recorded, seconds, kind="video", gaps=(), warnings=()):
    batch = Batch(kind, [], seconds, True, list(gaps), list(warnings))
    gallery.files.record(f"/{name}", "stamp", name)
    gallery.sources.commit(
        Origin(name, f"/{name}", 1, {}), SourceLabels(camera, "flag", recorded, "flag", "UTC"), batch
    )


@pytest.fixture
def opened(model, tmp_path):
    with Gallery.for_indexing(tmp_path / "gallery", model.bundle) as gallery:
        yield gallery


@pytest.mark.parametrize("seed", range(4))
def test_stretches_follow_random_changes(opened, seed):
    choices = random.Random(seed)
    for _ in range(120):
        name, camera = str(choices.randrange(40)), choices.choice("ab")
        recorded = choices.choice([None, *[MIDNIGHT + 10 * choices.randrange(-12, 12)] * 6])
        source, action = opened.sources.with_digest(name), choices.random()
        if not source:
            kind, seconds = choices.choice([("still", 0), ("video", 9), ("video", 10), ("video", 35), ("stream", 10)])
            commit(opened, name, camera, recorded, seconds, kind, warnings=["odd"] * choices.randrange(2))
        elif action < 0.3:
            opened.sources.relabel(source, SourceLabels(camera, "flag", recorded, "flag", "UTC"))
        elif action < 0.6 and source.kind != "still":
            commit(opened, name, source.camera, source.recorded, choices.randrange(1, 40), source.kind)
        elif action < 0.9:
            opened.sources.retire(source)
        else:
            opened.eraser.erase(opened.eraser.from_source(source.path), {})
        found = coverage([opened.coverage_reader()], Filter())
        assert found["seconds"] == sql(opened.path, "SELECT total(seconds) FROM sources")[0][0]
    kept = sql(opened.path, STRETCHES)
    opened.repair()
    assert kept == sql(opened.path, STRETCHES) and 4 < len(kept) < opened.coverage_reader().count_sources()


@pytest.mark.parametrize(
    "chosen",
    [
        Filter(),
        Filter(cameras=frozenset("b")),
        Filter(since=MIDNIGHT - 95, until=MIDNIGHT + 1234),
        Filter(hours=(86400 - 305, 425)),
        Filter(hours=(65, 86400 - 65), since=MIDNIGHT - 405),
    ],
)
def test_the_figures_are_those_of_the_files(opened, chosen):
    def is_taken(moment):
        opens, closes = chosen.hours or (0, 86400)
        in_hours = (moment - opens) % 86400 <= (closes - opens) % 86400 or not chosen.hours
        return in_hours and (chosen.since or 0) <= moment <= (chosen.until or 1e12)

    choices, seconds, stills, warned = random.Random(0), {"a": 0, "b": 0}, {"a": 0, "b": 0}, set()
    with opened.changing():
        for camera in "ab":
            for began in range(MIDNIGHT - 900, MIDNIGHT + 900, 10):
                name, luck = f"{camera}{began}", choices.random()
                if luck < 0.1:
                    commit(opened, name, camera, began + 2, 0, "still")
                    stills[camera] += is_taken(began + 2)
                    continue
                holes = [Gap(2, 6, "damaged"), Gap(4, 7, "not recorded")] if luck < 0.2 else []
                commit(opened, name, camera, began, 10, gaps=holes, warnings=["odd"] * (luck > 0.7))
                seconds[camera] += sum(is_taken(began + at + 0.5) for at in range(10) if not (holes and 2 <= at < 7))
                if luck > 0.7 and chosen.takes_camera(camera) and any(is_taken(began + at) for at in range(11)):
                    warned.add(f"/{name}")
    found = coverage([opened.coverage_reader()], chosen)
    cameras = filter(chosen.takes_camera, "ab")
    assert found["cameras"] == [{"camera": each, "seconds": seconds[each], "stills": stills[each]} for each in cameras]
    assert {each["source"] for each in found["warnings"]} == warned and found["warnings_count"] == len(warned) > 10
    assert found["gaps_count"] == len(found["gaps"]) and {gap["seconds"] for gap in found["gaps"]} >= {3, 4, 10}


def test_ten_times_the_files_take_the_store_no_more_work(model, tmp_path, monkeypatch):
    """Counted in SQLite's own steps, which no busy machine changes."""
    steps, opening = [], Database._open

    def counting(database, **options):
        opened = opening(database, **options)
        opened.connection.set_progress_handler(lambda: steps.append(1), 10)
        return opened

    monkeypatch.setattr(Database, "_open", counting)
    taken = []
    for files in (400, 4000):
        with Gallery.for_indexing(tmp_path / str(files), model.bundle) as gallery:
            months.fill(gallery, 4, files, 50)
            gallery.eraser.set_retention(3e9, "95y")
            steps.clear()
            made_up(gallery, "new", 1, camera="camera 0", recorded=MIDNIGHT + 10 * files)
            result = dico_edge.search("a man in red", gallery=gallery.path, model=model, between="00:00-23:00", top=99)
            assert indexing_progress([gallery])["done"] == gallery.coverage_reader().count_sources() == 4 * files + 1
            assert gallery.overview.cameras()[0].last == MIDNIGHT + 10 * files + 10
            gallery.upkeep.run()
            taken.append(len(steps))
            assert (len(result.hits), result.coverage["seconds"]) == (51, 40 * files + 10)
    assert taken[1] < 1.1 * taken[0]


def test_rows_of_files_that_are_long_gone_are_folded_and_coverage_stays(opened, monkeypatch):
    with opened.changing():
        for number in range(60):
            if number != 40:
                commit(opened, str(number), "gate", MIDNIGHT + 10 * number, 10)
        made_up(opened, "20", 1, recorded=MIDNIGHT + 200)
    before = coverage([opened.coverage_reader()], Filter())
    opened.files.drop(f"/{number}" for number in range(58))
    opened.upkeep.run()
    assert opened.coverage_reader().count_sources() == 59
    later = time.time() + upkeep.LONG_GONE_SECONDS + 1
    monkeypatch.setattr(time, "time", lambda: later)
    opened.upkeep.run()
    spans = sql(opened.path, "SELECT recorded - ?, seconds FROM sources ORDER BY 1", MIDNIGHT)
    assert spans == [(0, 200), (200, 10), (210, 190), (410, 170), (580, 10), (590, 10)]
    assert coverage([opened.coverage_reader()], Filter()) == before and opened.sightings.count() == 1
