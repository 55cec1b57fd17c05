"""Things that never move are learned, and people who sit still are not."""

import itertools
import time
from dataclasses import replace

import pytest

import dico_edge
from dico_edge.alerts.alerter import Alerter
from dico_edge.gallery.people import held_repeats
from tests.support import drawn
from tests.support.galleries import all_bytes, sql
from tests.support.needs import FORMAT_2
from tests.support.scenes import NOON, Scene, Seen, at_rest

SITS_DOWN = Seen("a", (2, 5, 9.7), (0.1, 0.5, 0.5), blur=1.0)


def stirring(name):
    return replace(at_rest(name), motionless=False)


def stored(scene):
    return "".join(sorted(scene.people().replace(" ", "")))


def alerted(scene, files, dated=True):
    """The ids that set off an alert, when each is committed in a file of its own."""
    with scene.opened() as gallery:
        gallery.alerts.add(drawn.describe(drawn.RED_BLUE), "http://127.0.0.1/")
    for number, seen in enumerate(files):
        keys = scene.commit(str(number), NOON + 10 * number if dated else None, seen)
        with scene.opened() as gallery:
            Alerter(scene.model, gallery).consider(keys)
    return "".join(name for (name,) in sql(scene.path, "SELECT id FROM deliveries JOIN sightings USING (key)"))


@pytest.fixture
def plain(model, tmp_path):
    return Scene(model, tmp_path / "gallery")


@pytest.mark.parametrize("dated", [True, False])
def test_a_poster_in_four_files_is_stored_and_alerts_once(plain, dated):
    assert alerted(plain, map(at_rest, "abcd"), dated) == stored(plain) == "a"


@pytest.mark.parametrize("dated", [True, False])
@pytest.mark.parametrize("passed", ["a", "b", "ac"])
def test_a_poster_that_people_pass_in_front_of_still_alerts_once(plain, passed, dated):
    assert alerted(plain, [stirring(name) if name in passed else at_rest(name) for name in "abcd"], dated) == "a"


def test_somebody_who_sits_on_is_kept_but_alerts_once(plain):
    assert alerted(plain, [replace(SITS_DOWN, blur=0), *map(at_rest, "bcd")]) == "a" and plain.people() == "abcd"


def test_a_posters_parts_in_one_commit_are_one_sighting_and_info_shows_it(scene, cli):
    scene.commit("1", NOON, at_rest("b", times=(120, 240)), at_rest("a", times=(0, 120)))
    facts = dico_edge.info(scene.path)
    (fixture,) = facts["fixtures"]
    assert (facts["sightings"], fixture["camera"], fixture["sighting"]) == (1, "gate", "a")
    assert (fixture["since"], fixture["last_seen"]) == ("2026-03-10T12:00:00+00:00", "2026-03-10T12:04:00+00:00")
    assert "0.44,0.35,0.56,0.80" in cli("info", scene.path).out


@pytest.mark.parametrize(
    ("seen", "options"),
    [
        (at_rest("b", outfit=drawn.GREEN_PURPLE), {}),
        (at_rest("b", place=0.7), {}),
        (at_rest("b"), {"camera": "yard"}),
        (at_rest("b", times=(0, 0)), {"kind": "still"}),
        (stirring("b"), {}),
    ],
)
def test_anything_else_is_kept(scene, seen, options):
    scene.commit("1", NOON, at_rest("a"))
    assert scene.commit("2", NOON + 10, seen, **options) and stored(scene) == "ab"


def test_undated_files_that_only_share_a_name_are_not_one_camera(plain):
    for name, seen in (("shop/video", "a"), ("bank/video", "b"), ("bank/video 2", "c")):
        plain.commit(name, None, at_rest(seen), camera="video", camera_from="name")
    assert stored(plain) == "ab"


@pytest.mark.parametrize("dated", [True, False])
def test_somebody_who_sat_down_is_kept_whatever_the_order_of_the_files(model, tmp_path, dated):
    files = list(enumerate([SITS_DOWN if dated else replace(SITS_DOWN, blur=0.5), *map(at_rest, "bcd")]))
    for number, order in enumerate(itertools.permutations(files)):
        scene = Scene(model, tmp_path / str(number))
        for place, seen in order:
            scene.commit(str(place), NOON + 10 * place if dated else None, seen)
        facts = dico_edge.info(scene.path)
        assert (scene.people(), facts["fixtures"]) == ("abcd" if dated else "a b c d", []), order


def test_somebody_who_only_stirs_is_kept_for_an_hour_and_a_thing_that_was_carried_in_for_a_day(plain):
    for camera, first in (("desk", stirring("a")), ("hall", replace(SITS_DOWN, id="A"))):
        plain.commit(camera, NOON, first, camera=camera)
        for name, later in zip("bcdef" if camera == "desk" else "BCDEF", (10, 20, 7200, 90000, 90010), strict=True):
            plain.commit(name, NOON + later, at_rest(name), camera=camera)
    assert stored(plain) == "ABCDEabc"


@pytest.mark.parametrize("how", [{"ids": "a"}, {"source": "/1.mp4"}, {"camera": "gate"}, {"older_than": "1d"}])
def test_erasure_leaves_nothing_of_a_fixture(scene, how):
    old = time.time() - 3 * 86400
    scene.commit("1", old, at_rest("a"))
    scene.commit("2", old + 10, at_rest("b"))
    traces = [scene.record(at_rest(name)).context[100:124] for name in "ab"]
    assert all(trace in all_bytes(scene.path) for trace in traces)
    dico_edge.forget(scene.path, **how)
    assert not any(trace in all_bytes(scene.path) for trace in traces) and not dico_edge.info(scene.path)["fixtures"]
    assert sql(scene.path, "SELECT * FROM appearances") == []


def test_erasing_a_passer_by_takes_the_frames_that_were_set_aside_from_their_file(plain):
    plain.commit("1", NOON, at_rest("a"))
    plain.commit("2", NOON + 10, at_rest("b"), Seen("c", (1, 3), (0.7, 0.9), drawn.BLUE_RED))
    dico_edge.forget(plain.path, ids="c")
    assert plain.record(at_rest("b")).context[100:124] not in all_bytes(plain.path)


def test_an_expired_fixture_hides_nothing(plain):
    plain.commit("1", time.time() - 3 * 86400, at_rest("a"))
    with plain.opened() as gallery:
        gallery.eraser.set_retention(86400, "1d")
    plain.commit("2", time.time(), at_rest("b"))
    assert [each["sighting"] for each in dico_edge.info(plain.path)["fixtures"]] == ["b"]


def test_repeats_are_bounded_and_let_go(plain, monkeypatch):
    monkeypatch.setattr(held_repeats, "MOST_REPEATS", 2)
    plain.commit("1", NOON, *(at_rest(name, times=(120 * n, 120 * n + 120)) for n, name in enumerate("abcde")))
    assert sql(plain.path, "SELECT id FROM repeats ORDER BY id") == [("b",), ("c",)]
    monkeypatch.setattr(held_repeats, "TRIAL_SECONDS", 0)
    plain.commit("2", NOON + 600, at_rest("f"))
    assert sql(plain.path, "SELECT id FROM repeats") == [] and stored(plain) == "a"


def test_a_fixture_survives_a_rebuild_linking_again_and_a_new_name_for_its_camera(plain):
    plain.commit("1", NOON, at_rest("a"))
    dico_edge.index((), plain.path, model=FORMAT_2 / "bundle", rebuild=True, backend="cpu", precision="fp32")
    dico_edge.link(plain.path)
    with dico_edge.Model(FORMAT_2 / "bundle", "cpu", "fp32") as other:
        scene = Scene(other, plain.path)
        scene.relabel("1", NOON, "porch")
        assert scene.commit("2", NOON + 10, at_rest("b"), camera="porch") == []
        scene.relabel("2", NOON + 10, "yard")  # It was on another camera after all.
    assert stored(plain) == "ab"
