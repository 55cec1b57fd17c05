"""Nothing that was learned may give away somebody who has been erased."""

import time

import numpy as np
import pytest

import dico_edge
from dico_edge.gallery.people import site_learner
from dico_edge.gallery.store import Gallery
from tests.support.galleries import all_bytes, sql
from tests.support.sites import CAMERAS, commit, shuffled, write_site

GONE = [f"7@{camera}" for camera in CAMERAS[:3]]


def metric_of(path):
    with Gallery(path) as gallery:
        return gallery.site.metric()


def traces(path):
    """Bytes that depend on person 7: the start of each learned array, and of their views."""
    metric = metric_of(path)
    views = sql(path, "SELECT descriptors FROM view_descriptors JOIN sightings USING (key) WHERE id LIKE '7@%'")
    arrays = (*metric.means, metric.whitening[0], *metric.reference[:4])
    return [array.tobytes()[:40] for array in arrays] + [data[:40] for (data,) in views]


def test_after_forget_the_metric_is_that_of_a_gallery_that_never_saw_them(learned, site_model, tmp_path):
    old = traces(learned)
    assert sum(trace in all_bytes(learned) for trace in old) >= len(old) - 2  # One may straddle two pages.
    dico_edge.forget(learned, ids=GONE)
    assert [trace for trace in old if trace in all_bytes(learned)] == []
    other = write_site(tmp_path / "other", site_model)
    dico_edge.forget(other, ids=GONE)
    dico_edge.learn(other)
    assert all(
        np.array_equal(value, getattr(metric_of(other), name)) for name, value in vars(metric_of(learned)).items()
    )
    assert not sql(learned, "SELECT * FROM neighbours WHERE low NOT IN (SELECT key FROM sightings)")


def test_retention_takes_the_metric_with_the_sightings_and_it_is_fitted_to_the_rest(site_model, tmp_path):
    path = write_site(tmp_path / "gallery", site_model, began=time.time() - 3 * 86400)
    dico_edge.learn(path)
    old = traces(path)
    with Gallery.for_indexing(path, site_model.bundle) as gallery:
        for camera in CAMERAS[:3]:
            commit(gallery, site_model, camera, [50 + each for each in shuffled(36, camera)], time.time() - 900)
    dico_edge.retention(path, "1d")
    assert [trace for trace in old if trace in all_bytes(path)] == [] and len(metric_of(path).reference) == 108
    dico_edge.forget(path, camera="gate")  # Too few are left.
    assert metric_of(path) is None and not sql(path, "SELECT * FROM learned_from")


def test_nothing_is_stored_that_was_fitted_to_somebody_who_was_erased_meanwhile(unlearned, monkeypatch):
    fit, sizes = site_learner.fit, []

    def fit_during_an_erasure(tracks):
        sizes.append(len(tracks))
        if len(sizes) == 1:
            dico_edge.forget(unlearned, ids=GONE)
        return fit(tracks)

    monkeypatch.setattr(site_learner, "fit", fit_during_an_erasure)
    assert dico_edge.learn(unlearned)["tracks"] == 117 == len(metric_of(unlearned).reference) and sizes == [120, 117]


def test_an_indexer_that_is_running_links_nobody_to_the_erased_or_to_what_was_rolled_back(learned, site_model):
    with Gallery.for_indexing(learned, site_model.bundle) as gallery:
        began = gallery.sightings.get(GONE[0]).source.recorded
        with pytest.raises(KeyboardInterrupt), gallery.changing():
            commit(gallery, site_model, "gate", [50, 51], began + 2000)
            raise KeyboardInterrupt
        commit(gallery, site_model, "hall", [52, 53], began + 3000)  # They take the same keys.
        commit(gallery, site_model, "yard", [50, 51], began + 4000)
        dico_edge.forget(learned, ids=GONE)
        commit(gallery, site_model, "gate", [7, 54], began + 5000, tag="+")
        assert [len(gallery.sightings.routes([name])) for name in ("50@yard", "51@yard", "7@gate+")] == [1, 1, 1]


def test_somebody_who_is_hidden_and_not_yet_wiped_sways_nobodys_score(learned):
    ((_, second),) = sql(
        learned,
        """SELECT a.id, b.id FROM neighbours JOIN sightings a ON a.key = low JOIN sightings b ON b.key = high
           LIMIT 1""",
    )
    with Gallery(learned) as gallery:
        own = gallery.sightings.vectors([gallery.sightings.get(second).key])
        pulls = [gallery.site.pull_of_neighbours(own.keys, own.embeddings.scan, own.embeddings.scan)]
        sql(learned, "INSERT INTO doomed (key) SELECT key FROM sightings WHERE id != ?", second)
        pulls.append(gallery.site.pull_of_neighbours(own.keys, own.embeddings.scan, own.embeddings.scan))
    assert pulls[0] != 0 and pulls[1] == 0
