"""When a site is learned, what that does to its people, and how it is undone."""

import shutil
import threading

import pytest

import dico_edge
from dico_edge.gallery.people import relinking, site_learner, track_samples
from dico_edge.gallery.store import Gallery
from dico_edge.learning import checking, nearest
from dico_edge.live import writer
from tests.support import drawn
from tests.support.galleries import people, sql
from tests.support.needs import FORMAT_1, FORMAT_2
from tests.support.scenes import NOON
from tests.support.sites import CAMERAS, commit, feed, joined_pairs, shuffled, write_site
from tests.support.waiting import until, watching

LATER = NOON + 3600


def metric_of(path):
    with Gallery(path) as gallery:
        return gallery.site.metric()


def add(path, model, camera, some, began=LATER, tag="+", *, then_learn=False):
    with Gallery.for_indexing(path, model.bundle) as gallery:
        commit(gallery, model, camera, some, began, tag=tag)
        if then_learn:
            gallery.learner.keep_up()


def test_learning_joins_people_across_cameras_and_reports_on_tracks_that_were_held_out(unlearned, cli):
    assert joined_pairs(people(unlearned)) == (0, 0)
    report = cli("learn", "--gallery", unlearned, "--json").json
    right, wrong = joined_pairs(people(unlearned))
    assert right > 110 and wrong == 0
    assert (report["kept"], report["tracks"], report["cameras"]) == (True, 120, ["gate", "hall", "yard"])
    assert (report["people_before"], report["people_after"]) == (120, len(people(unlearned)))
    check = report["held_out"]
    assert (check["pairs_from"], check["same_person_pairs"], check["stranger_pairs"]) == ("views", 120, 60)
    assert check["after"]["separation"] > 1.2 * check["before"]["separation"]
    assert "Learned from 120 tracks on 3 cameras." in cli("learn", "--gallery", unlearned).out
    assert [entry["action"] for entry in dico_edge.audit(unlearned)] == ["learn", "learn"]


def test_no_track_is_measured_by_a_metric_that_was_fitted_to_it(unlearned, monkeypatch):
    fitted, measured, fit, scored = {}, [], checking.fit, checking._scored

    def remembering(tracks):
        fitted[metric := fit(tracks)] = set(tracks.keys)
        return metric

    monkeypatch.setattr(checking, "fit", remembering)
    monkeypatch.setattr(checking, "_scored", lambda *given: measured.append(given[:2]) or scored(*given))
    dico_edge.learn(unlearned)
    assert all(fitted[metric].isdisjoint(tracks.keys) for metric, tracks in measured)
    assert sorted(key for _, tracks in measured for key in tracks.keys) == list(range(1, 121))


def test_an_older_gallery_that_kept_no_views_learns_too(site_model, tmp_path):
    report = dico_edge.learn(path := write_site(tmp_path / "gallery", site_model, views=False))
    assert report["kept"] and report["held_out"]["pairs_from"] == "nearest tracks"
    assert joined_pairs(people(path))[0] > 100


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"people": 32}, "it takes 100 tracks"),
        ({"together": 1}, "in view together, and there are 0"),
        ({"plain": True}, "does not help"),
    ],
)
def test_what_cannot_be_shown_to_help_is_not_kept(site_model, tmp_path, scores, options, reason):
    path = write_site(tmp_path / "gallery", site_model, **options)
    before = people(path), scores(path, like="3@gate"), scores(path, "a red top")
    report = dico_edge.learn(path)
    assert not report["kept"] and reason in report["reason"] and metric_of(path) is None
    assert (people(path), scores(path, like="3@gate"), scores(path, "a red top")) == before


def test_a_site_that_sees_only_a_few_people_over_and_over_is_not_learned(site_model, tmp_path):
    with Gallery.for_indexing(path := tmp_path / "gallery", site_model.bundle) as gallery:
        for turn in range(20):
            commit(gallery, site_model, "gate", shuffled(6, CAMERAS[turn % 4]), NOON + 100 * turn, tag=str(turn))
    assert "too few different people" in dico_edge.learn(path)["reason"]


def test_a_model_with_no_part_slots_learns_nothing_and_says_why(gallery, cli):
    assert "no part slots" in cli("learn", "--gallery", gallery).out


def test_off_undoes_it_all_and_stays_off_until_learn_is_asked_for(learned, unlearned, site_model, scores, cli):
    for path in (learned, unlearned):  # The model's own likeness joins these, and the learned one takes its place.
        add(path, site_model, "gate", [3, 4])
    assert not cli("learn", "--off", "--gallery", learned, "--json").json["kept"]
    assert people(learned) == people(unlearned) and ("3@gate", "3@gate+") in people(learned)
    for asked in ({"like": "3@gate"}, {"text": "a red top"}):
        assert scores(learned, **asked) == scores(unlearned, **asked)
    assert [sql(learned, f"SELECT * FROM {table}") for table in ("site_metric", "neighbours")] == [[], []]
    add(learned, site_model, "yard", range(40, 80), then_learn=True)
    assert metric_of(learned) is None
    assert dico_edge.learn(learned)["kept"] and joined_pairs(people(learned))[0] > 110


def test_splits_and_what_was_kept_together_survive_learning_and_its_undoing(learned):
    route = next(each for each in sorted(people(learned)) if len(each) == 3)
    dico_edge.split(route[0], learned)
    with Gallery(learned) as gallery, gallery.changing():  # As when an operator says that two are one.
        groups, keys = gallery._linker.groups, [gallery.sightings.get(each).key for each in ("0@gate", "1@yard")]
        groups._links.put(relinking.Link(*keys, "kept", 0.0), holds=True)
        groups.regroup(keys)
    for off in (False, True, False):
        dico_edge.learn(learned, off=off)
        person_of = {sighting: each for each in people(learned) for sighting in each}
        assert route[1] not in person_of[route[0]] and "1@yard" in person_of["0@gate"]


def test_new_sightings_are_linked_by_what_was_learned_as_they_are_stored_but_not_across_days(learned, site_model):
    for camera in ("gate", "yard"):
        add(learned, site_model, camera, [50, 51], LATER + 100 * len(camera) + (camera == "yard") * 60)
    add(learned, site_model, "hall", [50, 51], NOON + 86400)
    assert {("50@gate+", "50@yard+"), ("51@gate+", "51@yard+"), ("50@hall+",)} <= people(learned)


def test_two_in_one_uniform_who_are_seen_together_are_joined_to_nobody(learned, site_model):
    add(learned, site_model, "gate", [50, 51])
    with Gallery.for_indexing(learned, site_model.bundle) as gallery:
        twins = type("Twin", (int,), {"__format__": lambda *_: "99"})(50)
        commit(gallery, site_model, "yard", [50, twins], LATER + 600)
    assert {("50@gate+",), ("50@yard",), ("99@yard",)} <= people(learned)
    dico_edge.learn(learned)
    assert {("50@gate+",), ("50@yard",), ("99@yard",)} <= people(learned)


def test_a_regular_is_still_one_person(learned, site_model):
    for turn in range(14):
        add(learned, site_model, CAMERAS[turn % 2], [50, 60 + turn], LATER + 100 * turn, tag=f"+{turn}")
    dico_edge.learn(learned)
    assert [len(each) for each in people(learned) if each[0].startswith("50@")] == [14]


def test_a_new_camera_works_as_before_until_it_has_seen_enough(learned, unlearned, site_model, scores):
    for path in (learned, unlearned):
        add(path, site_model, "shed", [3, 4], tag="")
        add(path, site_model, "shed", [3, 5], LATER + 600)
    assert dico_edge.learn(learned)["other_cameras"] == ["shed"] and ("3@shed", "3@shed+") in people(learned)
    assert scores(learned, like="3@shed") == scores(unlearned, like="3@shed")
    assert scores(learned, like="3@gate", camera="shed") == scores(unlearned, like="3@gate", camera="shed")
    add(learned, site_model, "shed", range(6, 26), LATER + 1200, then_learn=True)
    assert "shed" in metric_of(learned).cameras
    assert any({"3@gate", "3@shed", "3@shed+"} <= set(each) for each in people(learned))


def test_grey_footage_is_compared_as_before(learned, unlearned, site_model, scores):
    for path in (learned, unlearned):
        with Gallery.for_indexing(path, site_model.bundle) as gallery:
            commit(gallery, site_model, "gate", [3, 50], LATER, tag="+", grey=True)
    for _ in range(2):  # As it is stored, and after learning again.
        assert scores(learned, like="3@gate+") == scores(unlearned, like="3@gate+")
        for asked in ({"like": "3@yard"}, {"text": "a red top"}):
            assert scores(learned, **asked)["3@gate+"] == scores(unlearned, **asked)["3@gate+"]
        assert any({"3@gate", "3@gate+", "3@yard"} <= set(each) for each in people(learned))
        assert dico_edge.learn(learned)["tracks"] == 120


def test_it_is_learned_again_from_the_latest_tracks_once_the_gallery_has_grown(learned, site_model, monkeypatch):
    monkeypatch.setattr(track_samples, "SAMPLE_TRACKS", 120)
    monkeypatch.setattr(track_samples, "LEAST_SHARE_TRACKS", 0)
    first = sql(learned, "SELECT id FROM site_metric")
    add(learned, site_model, "gate", [50, 51], then_learn=True)
    assert sql(learned, "SELECT id FROM site_metric") == first
    add(learned, site_model, "gate", range(52, 90), LATER + 600, then_learn=True)
    used = {name for (name,) in sql(learned, "SELECT id FROM learned_from JOIN sightings USING (key)")}
    assert {name for name in used if "gate" in name} == {f"{person}@gate+" for person in range(50, 90)}


def test_a_program_that_feeds_tracks_and_closes_gets_the_gain(site_model, tmp_path):
    path, truth = tmp_path / "gallery", {}
    for camera in CAMERAS[:3]:
        with dico_edge.Feed(path, camera, model=site_model, fps=1) as fed:
            feed(fed, camera, shuffled(36, camera))
    with Gallery(path) as gallery:
        for seen in gallery.sightings:
            truth[seen.id] = shuffled(36, seen.source.camera)[2 * int(seen.start // 20) + (seen.path[0][1] > 0.5)]
    right, wrong = joined_pairs(people(path), truth.get)
    assert right > 95 and wrong == 0 and sql(path, "SELECT count(*) FROM view_descriptors")[0][0] > 60
    name = next(iter(truth))
    assert {truth[hit.id] for hit in dico_edge.search(like=name, gallery=path, model=site_model).hits[:3]} == {
        truth[name]
    }


def test_index_learns_by_itself(unlearned, tmp_path, index):
    drawn.write_still(still := tmp_path / "door" / "visitor.jpg", drawn.RED_BLUE)
    index(still, unlearned, model=FORMAT_2 / "bundle")
    assert joined_pairs(each for each in people(unlearned) if "@" in each[0])[0] > 110


def test_watch_learns_by_itself_and_fits_outside_the_write_lock(unlearned, tmp_path, monkeypatch):
    (folder := tmp_path / "empty").mkdir()
    monkeypatch.setattr(writer, "LEARNING_CHECK_SECONDS", 0.01)
    written = []

    def while_another_program_writes(work):
        def run(*given):
            with Gallery(unlearned, sweep=False) as other, other.waiting_at_most(30), other.changing():
                written.append(threading.current_thread().name)
            return work(*given)

        return run

    for module, name in ((site_learner, "judge"), (site_learner, "fit"), (relinking, "match_day")):
        monkeypatch.setattr(module, name, while_another_program_writes(getattr(module, name)))
    with watching([folder], FORMAT_2 / "bundle", unlearned):
        until(lambda: joined_pairs(people(unlearned))[0] > 110)
    assert written == ["learner"] * 3


def test_linking_afresh_goes_in_short_steps_and_carries_on_after_a_stop(unlearned, learned, monkeypatch):
    monkeypatch.setattr(relinking, "LINKS_PER_STEP", 30)
    (stop := threading.Event()).set()
    with Gallery(unlearned) as gallery:
        gallery.learner.keep_up(stop)
        assert 0 < joined_pairs(people(unlearned))[0] <= 33
        gallery.learner.keep_up()
    assert people(unlearned) == people(learned)


def test_a_day_too_large_to_compare_exactly_is_linked_nearly_as_well(unlearned, monkeypatch):
    monkeypatch.setattr(nearest, "MOST_COMPARED_EXACTLY", 100)
    monkeypatch.setattr(nearest, "CLUSTER_SIZE", 10)
    dico_edge.learn(unlearned)
    right, wrong = joined_pairs(people(unlearned))
    assert right > 100 and wrong == 0


def test_link_and_backup_keep_what_was_learned(learned, tmp_path, scores):
    before = people(learned), scores(learned, like="3@gate"), scores(learned, "a red top")
    dico_edge.link(learned)
    dico_edge.backup(learned, copy := tmp_path / "copy")
    for path in (learned, copy):
        assert (people(path), scores(path, like="3@gate"), scores(path, "a red top")) == before


def test_damage_to_the_metric_is_named_and_repair_mends_it(learned, scores):
    before = scores(learned, like="3@gate")
    ((data,),) = sql(learned, "SELECT data FROM site_metric")
    sql(learned, "UPDATE site_metric SET data = ?", data[:9000] + bytes([data[9000] ^ 1]) + data[9001:], as_damage=True)
    with pytest.raises(dico_edge.DicoError, match=r"damaged.*repair"):
        scores(learned, like="3@gate")
    dico_edge.repair(learned)
    assert scores(learned, like="3@gate") == before


@pytest.mark.parametrize("release", [FORMAT_1, FORMAT_2], ids=["without parts", "with parts"])
def test_a_rebuild_drops_what_was_learned_of_the_old_model(site_model, tmp_path, index, release):
    path = tmp_path / "gallery"
    for camera in CAMERAS[:3]:
        with dico_edge.Feed(path, camera, model=site_model, fps=1) as fed:
            feed(fed, camera, shuffled(34, camera))
    old = sql(path, "SELECT id FROM site_metric")
    with dico_edge.Model(release / "bundle", "cpu", "fp32") as plain:
        index(gallery=path, model=site_model if release == FORMAT_2 else plain, rebuild=True)
    new, links = sql(path, "SELECT id FROM site_metric"), sql(path, "SELECT 1 FROM links WHERE kind = 'learned'")
    assert old and new != old and bool(new) == bool(links) == (release == FORMAT_2)
    assert not sql(path, "SELECT * FROM view_descriptors")


def test_an_older_formats_gallery_is_linked_and_found_too_small(tmp_path):
    path = shutil.copytree(FORMAT_2 / "gallery", tmp_path / "gallery")
    assert "it takes 100 tracks" in dico_edge.learn(path)["reason"]
