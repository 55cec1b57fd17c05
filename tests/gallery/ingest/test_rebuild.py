"""A rebuild works in short steps, and the gallery may change between any two."""

from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pytest

import dico_edge
from dico_edge.footage.metadata.labels import SourceLabels
from dico_edge.gallery.db.database import Database
from dico_edge.gallery.ingest import rebuild_staging
from dico_edge.gallery.query import scan_index
from dico_edge.gallery.records import Batch, Origin
from dico_edge.gallery.store import Gallery
from dico_edge.scoring.score import Embeddings, to_int8, unit
from tests.support.galleries import all_bytes, contents, made_up, sql


@pytest.fixture(autouse=True)
def _short_steps(monkeypatch):
    monkeypatch.setattr(rebuild_staging, "SIGHTINGS_PER_STEP", 8)
    monkeypatch.setattr(Database, "let_others_write", lambda _: None)


def new_embedding(gallery, key):
    random, model = np.random.default_rng(1000 + key), gallery.model
    return Embeddings(unit(random.normal(size=(1, model["width"]))), random.normal(size=(1, *model["slot_shape"])))


def staged(gallery, model):
    rebuild = gallery.staging_for(model.bundle)
    for key in rebuild.waiting():
        rebuild.put({key: new_embedding(gallery, key)})
    rebuild.write_scan_files()
    return rebuild


def has_only_new_vectors(gallery):
    snapshot = gallery.scan().snapshot
    assert sorted(snapshot.rows["key"]) == [key for (key,) in sql(gallery.path, "SELECT key FROM vectors ORDER BY key")]
    pairs = zip(snapshot.rows["key"].tolist(), snapshot.vectors, strict=True)
    return all(np.vdot(unit(row), new_embedding(gallery, key).vectors) > 0.999 for key, row in pairs)


def most_work_under_the_lock(gallery, model):
    """Of any one transaction of a rebuild: SQLite's instructions, and the bytes of scan files written or wiped."""
    db, work, transaction = gallery._db, [], Database.transaction
    extend, wipe = scan_index.ScanIndex._extend, scan_index._wipe

    def count(kind, amount):
        if db._has_write_lock:
            work[-1][kind] += amount

    @contextmanager
    def counted(self, *, write=True):
        if write and not self._has_write_lock:
            work.append([0, 0])
        with transaction(self, write=write):
            yield

    def extended(self, state, chunks, width):
        after = extend(self, state, chunks, width)
        count(1, (after["rows"] - state["rows"]) * width)
        return after

    def wiped(paths):
        paths = list(paths)
        count(1, sum(path.stat().st_size for path in paths))
        wipe(paths)

    with pytest.MonkeyPatch.context() as patch, db.raw_connection() as connection:
        patch.setattr(Database, "transaction", counted)
        patch.setattr(scan_index.ScanIndex, "_extend", extended)
        patch.setattr(scan_index, "_wipe", wiped)
        connection.set_progress_handler(lambda: count(0, 1), 1)
        rebuild = staged(gallery, model)
        rebuild.take_over()
        rebuild.drop_old_vectors()
    return np.max(work, axis=0)


def test_no_transaction_of_a_rebuild_grows_with_the_gallery(model, tmp_path):
    work = []
    for count in (20, 160):
        with Gallery.for_indexing(tmp_path / str(count), model.bundle) as gallery:
            made_up(gallery, "gate", count)
            work.append(most_work_under_the_lock(gallery, model))
            assert has_only_new_vectors(gallery)
    assert work[0].all() and (work[1] < 1.1 * work[0]).all()


def test_what_is_added_finished_or_erased_during_a_rebuild_is_followed(model, tmp_path):
    origin, labels = Origin("live", "rtsp://yard", 0, {}), SourceLabels("yard", "flag", 1.7e9, "clock", "UTC")
    with Gallery.for_indexing(tmp_path / "gallery", model.bundle) as gallery:
        walker = replace(made_up(gallery, "a", 12)[0], id="walker")
        gallery.sources.commit(origin, labels, Batch("stream", [], 2, False, early=[walker], following={"walker"}))
        made_up(gallery, "b", 9, seed=1)
        staged(gallery, model)
        erased = to_int8(new_embedding(gallery, 3).vectors.astype("<f2").astype("<f4")).tobytes()
        assert erased in all_bytes(gallery.path)
        gallery.eraser.erase(gallery.eraser.with_ids(["a-2"]), {})
        assert erased not in all_bytes(gallery.path)
        rebuild = staged(gallery, model)
        gallery.sources.commit(origin, labels, Batch("stream", [walker], 4, True))
        made_up(gallery, "c", 3, seed=2)
        with pytest.raises(dico_edge.DicoError, match="changed at the end of its rebuild"):
            rebuild.take_over()
        staged(gallery, model).take_over()
        gallery.upkeep.run()  # It deletes the old vectors too.
        gallery.verify()
        assert has_only_new_vectors(gallery) and gallery.sightings.count() == 24


def test_linking_after_a_rebuild_compares_the_new_vectors(model, tmp_path):
    with Gallery.for_indexing(tmp_path / "gallery", model.bundle) as gallery:
        (record,) = made_up(gallery, "a", 1, recorded=1.7e9)
        staged(gallery, model).take_over()
        for name, hours, embedding in (
            ("like-old", 0.1, record.embedding),
            ("like-new", 0.2, new_embedding(gallery, 1)),
        ):
            batch = Batch("video", [replace(record, id=name, embedding=embedding)], 10, True)
            labels = SourceLabels(name, "flag", 1.7e9 + 3600 * hours, "flag", "UTC")
            gallery.sources.commit(Origin(name, f"/{name}", 1, {}), labels, batch)
        person = {seen.id: seen.person for seen in gallery.sightings}
    assert person["a-0"] == person["like-new"] != person["like-old"] and len(contents(gallery.path)) == 3
