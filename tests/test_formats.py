"""What a released format stored must open whole in every later release."""

import shutil
from dataclasses import field, make_dataclass, replace
from importlib.util import find_spec

import pytest

import dico_edge
from dico_edge.config import settings as site_settings
from dico_edge.indexing.options import IndexOptions
from tests.support import drawn
from tests.support.galleries import sql
from tests.support.needs import FORMAT_1, FORMAT_2
from tests.support.setbacks import mount_read_only

FORMAT_3 = FORMAT_2.with_name("format3")  # A gallery alone, made with format 2's bundle and clip.
GALLERIES = [(FORMAT_1, FORMAT_1), (FORMAT_2, FORMAT_2), (FORMAT_3, FORMAT_2)]


@pytest.mark.parametrize(("stored", "made_with"), GALLERIES)
def test_a_gallery_and_bundle_open_whole(tmp_path, stored, made_with):
    gallery, bundle = shutil.copytree(stored / "gallery", tmp_path / "gallery"), made_with / "bundle"
    facts = dico_edge.info(gallery)
    assert (facts["sightings"], facts["captions"], facts["coverage"]["seconds"]) == (2, 1, 16)
    assert (facts["people"], facts["fixtures"]) == (2, [])
    assert [entry["action"] for entry in dico_edge.audit(gallery)] == ["search", "search", "caption", "erase"]
    for precision in ("fp32", "fp16", "int8"):
        hits = dico_edge.search(drawn.describe(drawn.BLUE_RED), model=bundle, precision=precision, backend="cpu").hits
        assert [hit.time for hit in hits] == ["2026-03-10T22:00:06+01:00", "2026-03-10T22:00:01+01:00"]
    assert dico_edge.index(next(made_with.glob("*.mp4")), model=bundle, fps=2).sightings == 2  # One stays erased.
    assert dico_edge.dataset(gallery, tmp_path / "data")["captions"] == 1


@pytest.mark.skipif(not find_spec("torch"), reason="A checkpoint needs PyTorch")
@pytest.mark.parametrize("stored", [FORMAT_1, FORMAT_2])
def test_a_checkpoint_opens_offline_and_agrees_with_its_bundle(figures, monkeypatch, stored):
    monkeypatch.setattr("socket.socket.connect", lambda *_: pytest.fail("It used the network."))
    trained, exported = (
        dico_edge.evaluate(stored / name, figures, precision="fp32") for name in ("checkpoint", "bundle")
    )
    assert trained["levels"]["slot"]["r1"] > 90
    assert all(
        trained["levels"][level] == pytest.approx(exported["levels"][level], abs=0.3) for level in trained["levels"]
    )


@pytest.mark.skipif(not find_spec("torch"), reason="A checkpoint needs PyTorch")
def test_a_format_1_checkpoint_exports_to_its_old_fingerprint_also_after_a_setting_is_added(monkeypatch):
    from dico_edge.dico_train import settings
    from dico_edge.dico_train.checkpoint import load_checkpoint
    from dico_edge.export.bundling import fingerprint

    released = dico_edge.info(FORMAT_1 / "bundle")["fingerprint"]
    assert dico_edge.export_bundle(FORMAT_1 / "checkpoint", detector="none")["fingerprint"] == released

    added = [("heads", int, field(default=4)), ("patience", int, field(default=3))]
    monkeypatch.setattr(
        settings,
        "TrainingSettings",
        make_dataclass("TrainingSettings", added, bases=(settings.TrainingSettings,), frozen=True),
    )
    monkeypatch.setitem(settings.LATER_SHAPE, "heads", 1)
    model, _ = load_checkpoint(FORMAT_1 / "checkpoint")
    assert (model.settings.heads, fingerprint(model)) == (1, released)
    model.settings = replace(model.settings, heads=2)
    assert fingerprint(model) != released


def test_a_format_1_source_is_not_read_again_after_a_setting_is_added(tmp_path, monkeypatch):
    shutil.copytree(FORMAT_1 / "gallery", tmp_path / "gallery")
    wider = make_dataclass("IndexOptions", [("added", int, field(default=1))], bases=(IndexOptions,), frozen=True)
    monkeypatch.setattr(site_settings, "IndexOptions", wider)
    (result,) = dico_edge.index(next(FORMAT_1.glob("*.mp4")), model=FORMAT_1 / "bundle").files
    assert (result.status, result.sightings) == ("unchanged", 2)


@pytest.mark.parametrize("read_only", [False, True])
def test_a_format_1_gallery_keeps_its_rows_and_scores_migrated_or_not(search, tmp_path, monkeypatch, read_only):
    gallery = shutil.copytree(FORMAT_1 / "gallery", tmp_path / "gallery")
    tables = ("sightings", "vectors", "captions", "tombstones", "alerts", "audit")
    before = [sql(gallery, f"SELECT * FROM {table}") for table in tables]
    if read_only:
        mount_read_only(monkeypatch)
    assert dico_edge.info(gallery)["format"] == (1 if read_only else 3)
    assert [sql(gallery, f"SELECT * FROM {table}") for table in tables] == before
    scores = {hit.id: hit.score for hit in search(drawn.describe(drawn.BLUE_RED)).hits}
    assert scores == pytest.approx({"8a519e1fe7976b9a": 0.95225, "a1542e5494428975": 0.41441}, abs=1e-4)  # As released.


def test_a_format_2_gallery_keeps_every_row_through_its_migration(tmp_path):
    gallery = shutil.copytree(FORMAT_2 / "gallery", tmp_path / "gallery")
    statement = """SELECT t.name, group_concat(c.name) FROM sqlite_master t, pragma_table_info(t.name) c
                   WHERE t.name != 'sqlite_sequence' AND (t.name, c.name) != ('stretches', 'id') GROUP BY 1"""
    queries = [f"SELECT {columns} FROM {table}" for table, columns in sql(gallery, statement)]
    before = [sql(gallery, query) for query in queries]
    assert dico_edge.info(gallery)["format"] == 3
    assert [sql(gallery, query) for query in queries] == before and len(queries) > 20


@pytest.mark.parametrize(("stored", "made_with"), GALLERIES)
def test_a_read_only_gallery_of_any_format_gives_the_same_answers(tmp_path, monkeypatch, stored, made_with):
    gallery = shutil.copytree(stored / "gallery", tmp_path / "gallery")

    def answers():
        found = [dico_edge.search("red", model=model, **each) for each in ({}, {"zone": "0.4,0,0.6,1"})]
        return [([(hit.id, hit.score) for hit in each.hits], each.coverage) for each in found]

    with dico_edge.Model(made_with / "bundle", "cpu", "fp32") as model:
        with monkeypatch.context() as patch:
            mount_read_only(patch)
            unmigrated = answers()
            assert dico_edge.info(gallery)["verified"] and all(hits for hits, _ in unmigrated)
        assert (gallery / "gallery.sqlite").read_bytes() == (stored / "gallery" / "gallery.sqlite").read_bytes()
        assert answers() == unmigrated
