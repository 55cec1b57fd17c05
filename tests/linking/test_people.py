"""Which sightings become one person. A blur of 0.6 is too unlike for clothes alone, so only time and place can join."""

import itertools
import shutil
import time

import pytest

import dico_edge
from dico_edge.gallery.store import Gallery
from dico_edge.linking import appearance_match
from dico_edge.searching.people import route_of
from tests.support.drawn import BLUE_RED, GREEN_PURPLE
from tests.support.galleries import made_up
from tests.support.needs import FORMAT_1, FORMAT_2
from tests.support.scenes import MIDNIGHT, NOON, Scene, Seen

LEAVES = Seen("a", (7, 9.7), (0.2, 0.47))
GOES_ON = Seen("b", (0, 3), (0.5, 0.8), blur=0.6)


def walk_through_three_files(scene, noon=NOON):
    scene.commit("1", noon, LEAVES)
    scene.commit("2", noon + 10, Seen("b", (0, 2, 9.7), (0.5, 0.7, 0.7), blur=0.6))
    scene.commit("3", noon + 20, Seen("c", (0, 3), (0.7, 0.7), blur=0.6))
    assert scene.people() == "abc"


@pytest.mark.parametrize(
    ("later", "recorded", "camera", "people"),
    [
        (GOES_ON, NOON + 10, "gate", "ab"),
        (GOES_ON, NOON + 9, "gate", "ab"),  # A name gives the time to the second.
        (Seen("b", (0, 5), (0.3, 0.8), blur=0.6), NOON + 8, "gate", "ab"),  # The recorder repeats two seconds.
        (GOES_ON, NOON + 30, "gate", "a b"),
        (GOES_ON, NOON + 10, "yard", "a b"),
        (GOES_ON, None, "gate", "a b"),
        (Seen("b", (0, 3), (0.9, 0.6), blur=0.6), NOON + 10, "gate", "a b"),
        (Seen("b", (0, 3), (0.5, 0.8), GREEN_PURPLE), NOON + 10, "gate", "a b"),
    ],
)
def test_a_walk_is_carried_into_the_cameras_next_file_and_nowhere_else(scene, later, recorded, camera, people):
    scene.commit("1", NOON, LEAVES)
    scene.commit("2", recorded, later, camera=camera)
    assert scene.people() == people


@pytest.mark.parametrize(
    ("later", "people"),
    [
        (Seen("b", (9.7, 130), (0.47, 0.47), blur=1.5), "ab"),  # Cut for its length, and by now seated.
        (Seen("b", (9.7, 12), (0.7, 0.9)), "a b"),  # The same frame holds both.
        (Seen("b", (11.7, 14), (0.67, 0.9), blur=0.6), "ab"),  # Hidden for two seconds.
        (Seen("b", (11.7, 12), (0.62, 0.65), blur=0.8), "a b"),  # A fragment is weak evidence.
        (Seen("b", (11.7, 15), (0.62, 0.95), blur=0.8), "ab"),
        (Seen("b", (10.7, 14), (0.57, 0.9), blur=0.9), "a b"),  # The tracker could have joined them, and did not.
        (Seen("b", (11.7, 14), (0.1, 0.3), blur=0.6), "a b"),
        (Seen("b", (11.7, 14), (0.67, 0.9), blur=1.5), "a b"),
        (Seen("b", (10, 13), (0.5, 0.8), blur=0.9), "a b"),  # The tracker saw two people in one track.
        (Seen("b", (500, 503), (0.9, 0.6)), "ab"),
    ],
)
def test_within_an_undated_file(scene, later, people):
    scene.commit("1", None, LEAVES, later)
    assert scene.people() == people


@pytest.mark.parametrize(
    ("recorded", "options", "people"),
    [
        (NOON + 9 * 3600, {}, "ab"),
        (NOON - 3600, {"camera": "yard"}, "ab"),
        (NOON + 3600, {"kind": "still"}, "ab"),
        (MIDNIGHT + 1, {}, "a b"),
        (NOON - 3600, {"zone": "+12:30"}, "a b"),  # There it is 23:30, and noon in UTC is tomorrow.
        (NOON + 8, {"camera": "yard"}, "ab"),  # The two cameras' views overlap.
        (NOON + 6, {}, "a b"),
        (None, {}, "a b"),
    ],
)
def test_the_same_clothes_join_within_one_day_but_never_at_once_on_one_camera(scene, recorded, options, people):
    scene.commit("1", NOON, LEAVES)
    scene.commit("2", recorded, Seen("b", (0, 3), (0.9, 0.6)), **options)
    assert scene.people() == people


def test_two_in_one_still_are_two_people(scene):
    scene.commit("1", NOON, Seen("a", (0,), (0.2,)), Seen("b", (0,), (0.7,)), kind="still")
    assert scene.people() == "a b"


def test_a_walk_crosses_midnight_but_does_not_tie_two_days_together(scene):
    scene.commit("0", NOON, Seen("c", (0, 3), (0.9, 0.6)))
    scene.commit("1", MIDNIGHT - 10, LEAVES)
    scene.commit("2", MIDNIGHT, Seen("b", (0, 3), (0.5, 0.8)))
    scene.commit("3", MIDNIGHT + 3600, Seen("d", (0, 3), (0.9, 0.6)))
    assert scene.people() == "abc d"


def test_the_rule_of_in_view_at_once_holds_for_every_member(scene):
    """c would join a by clothes, and c carries on d, who was in view with a in an overlapping file."""
    scene.commit("1", NOON, Seen("a", (7, 9.7), (0.9, 0.8)))
    scene.commit("2", NOON + 3, Seen("d", (5, 9.7), (0.1, 0.47), blur=0.6))
    scene.commit("3", NOON + 13, Seen("c", (0, 3), (0.5, 0.8)))
    assert scene.people() == "a cd"


def test_somebody_whom_two_cameras_see_at_once_is_still_never_twice_on_one(model, tmp_path):
    """The yard's many short sightings lie between the gate's two, which overlap."""
    scene = Scene(model, tmp_path / "gallery")
    scene.commit("1", NOON, Seen("a", (0, 200), (0.2, 0.47)))
    scene.commit("2", NOON, *(Seen(str(n), (20 * n, 20 * n + 2), (0.1, 0.3)) for n in range(1, 7)), camera="yard")
    scene.commit("3", NOON + 150, Seen("b", (0, 3), (0.9, 0.6)))
    assert scene.people() == "123456a b"
    with Gallery(scene.path) as gallery:
        route = route_of(sorted(gallery.sightings.routes(["a"]), key=lambda seen: seen.start))
    assert [stop["camera"] for stop in route] == ["gate"] + ["yard"] * 6


def test_a_stay_that_is_cut_is_one_stop_while_another_camera_sees_it_too(model, tmp_path):
    scene = Scene(model, tmp_path / "gallery")
    scene.commit("1", NOON, Seen("a", (0, 30), (0.2, 0.47)), Seen("c", (30, 60), (0.47, 0.8)))
    scene.commit("2", NOON, Seen("b", (5, 35), (0.2, 0.47)), Seen("d", (35, 65), (0.47, 0.8)), camera="yard")
    with Gallery(scene.path) as gallery:
        route = route_of(sorted(gallery.sightings.routes(["a"]), key=lambda seen: seen.start))
    assert [(stop["sightings"], stop["seconds"]) for stop in route] == [(["a", "c"], 60), (["b", "d"], 60)]


def every_order(model, folder, commits):
    """The people and their names, for each order in which the sightings can be committed."""
    outcomes = set()
    for number, order in enumerate(itertools.permutations(commits)):
        scene = Scene(model, folder / str(number))
        for commit in order:
            scene.commit(*commit)
        with Gallery(scene.path) as gallery:
            outcomes.add((scene.people(), frozenset((seen.id, seen.person) for seen in gallery.sightings)))
    return [people for people, _ in outcomes]


def test_a_uniform_joins_nobody_in_any_order(model, tmp_path):
    pair = [("1", NOON, Seen(name, (0, 3), (place, place + 0.3))) for name, place in (("a", 0.1), ("b", 0.6))]
    assert every_order(model, tmp_path, [*pair, ("2", NOON + 900, Seen("c", (0, 3), (0.9, 0.6)))]) == ["a b c"]


def test_a_doubt_between_two_who_might_carry_on_a_walk_joins_neither_in_any_order(model, tmp_path):
    rivals = [Seen(name, (0, 3), (place, place + 0.3), blur=0.6) for name, place in (("b", 0.48), ("c", 0.52))]
    commits = [("1", NOON, LEAVES), *(("2", NOON + 10, seen) for seen in rivals)]
    assert every_order(model, tmp_path, commits) == ["a b c"]


def test_two_who_look_alike_and_cross_at_a_files_end_keep_their_walks_in_any_order(model, tmp_path):
    commits = [
        ("1", NOON, Seen("a", (8, 9.7), (0.1, 0.44))),
        ("1", NOON, Seen("c", (8, 9.7), (0.9, 0.56))),
        ("2", NOON + 10, Seen("b", (0, 2), (0.5, 0.9))),
        ("2", NOON + 10, Seen("d", (0, 2), (0.5, 0.1))),
    ]
    assert every_order(model, tmp_path, commits) == ["ab cd"]


def test_a_new_time_or_camera_joins_and_parts(scene):
    scene.commit("1", NOON, LEAVES)
    scene.commit("2", None, GOES_ON)
    for recorded, camera, people in ((10, "gate", "ab"), (10, "yard", "a b"), (10, "gate", "ab"), (99, "gate", "a b")):
        scene.relabel("2", NOON + recorded, camera)
        assert scene.people() == people
    scene.commit("2", NOON + 10)  # A resumed file can bring new labels too.
    assert scene.people() == "ab"


@pytest.mark.parametrize(("erased", "left"), [("a", "bcd"), ("b", "acd")])
def test_the_rest_of_a_person_stay_one_after_an_erasure_and_later_linking(scene, erased, left):
    walk_through_three_files(scene)
    dico_edge.forget(scene.path, ids=erased)
    scene.commit("4", NOON + 24, Seen("d", (0, 3), (0.7, 0.7), blur=0.6))
    scene.relabel("4", NOON + 23.5)
    assert scene.people() == left


def test_an_expired_sighting_is_on_no_route(scene):
    walk_through_three_files(scene, noon=time.time() // 86400 * 86400 - 3600)
    with scene.opened() as gallery:
        gallery.eraser.set_retention(time.time() - gallery.sightings.get("b").source.recorded + 2, "")
        assert {seen.id for seen in gallery.sightings.routes(["c"])} == {"b", "c"}


def test_people_and_splits_survive_a_rebuild_and_linking_goes_on(model, tmp_path):
    scene = Scene(model, tmp_path / "gallery")
    walk_through_three_files(scene)
    dico_edge.split("a", scene.path)
    dico_edge.index((), scene.path, model=FORMAT_2 / "bundle", rebuild=True, backend="cpu", precision="fp32")
    assert scene.people() == "a bc"
    with dico_edge.Model(FORMAT_2 / "bundle", "cpu", "fp32") as other:
        Scene(other, scene.path).commit("4", NOON + 24, Seen("d", (0, 3), (0.7, 0.7), blur=0.6))
    assert scene.people() == "a bcd"


def test_a_split_is_audited_and_no_later_linking_undoes_it(scene):
    walk_through_three_files(scene)
    person = dico_edge.split("b", scene.path)
    with scene.opened() as gallery:
        assert scene.people() == "ac b" and gallery.sightings.get("b").person == person
    (entry,) = dico_edge.audit(scene.path)
    assert (entry["action"], entry["detail"]["sightings"]) == ("split", ["b"])
    scene.relabel("2", NOON + 10.2)
    assert scene.people() == "ac b"
    assert dico_edge.link(scene.path) == 3 and scene.people() == "a b c"


def test_a_split_finds_its_sightings_again_at_other_settings(scene):
    scene.commit("1", NOON, LEAVES)
    scene.commit("2", NOON + 10, GOES_ON)
    dico_edge.split("b", scene.path)
    with scene.opened() as gallery:
        gallery.sources.clear(gallery.sources.with_digest("2"))
    scene.commit("2", NOON + 10, Seen("x", (0.1, 2.9), (0.51, 0.79)))
    assert scene.people() == "a x"


@pytest.mark.parametrize(
    ("ids", "cause"),
    [([], "one or more"), (["a", "z"], "of one person"), (["a", "b"], "nothing to split"), (["q"], "no sighting q")],
)
def test_a_split_that_means_nothing_is_refused(model, tmp_path, ids, cause):
    scene = Scene(model, tmp_path / "gallery")
    scene.commit("1", NOON, LEAVES, Seen("z", (1, 3), (0.9, 0.6), BLUE_RED))
    scene.commit("2", NOON + 10, GOES_ON)
    with pytest.raises(dico_edge.DicoError, match=cause):
        dico_edge.split(ids, scene.path)
    assert scene.people() == "ab z" and not dico_edge.audit(scene.path)


@pytest.mark.parametrize(("blur", "at_full_bar", "joined"), [(0.25, 1024, True), (0.25, 10, False), (0, 10, True)])
def test_a_return_is_found_across_the_whole_day_and_needs_a_closer_match_after_a_crowd(
    model, tmp_path, monkeypatch, blur, at_full_bar, joined
):
    monkeypatch.setattr(appearance_match, "MOST_BETWEEN_AT_FULL_BAR", at_full_bar)
    scene = Scene(model, tmp_path / "gallery")
    scene.commit("1", NOON, LEAVES)
    with scene.opened() as gallery:
        made_up(gallery, "crowd", 300, camera="yard", recorded=NOON + 60)
    scene.commit("2", NOON + 9 * 3600, Seen("b", (0, 3), (0.9, 0.6), blur=blur))
    assert ("ab" in scene.people().split()) == joined


def test_linking_again_needs_the_gallerys_own_model(model, tmp_path):
    gallery = shutil.copytree(FORMAT_1 / "gallery", tmp_path / "gallery")
    with pytest.raises(dico_edge.DicoError, match="another model"):
        dico_edge.link(gallery, model=FORMAT_2 / "bundle")
    assert dico_edge.link(gallery, model=model.bundle.path) == 2
