import sqlite3
import tempfile
from contextlib import closing

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import dico_edge
from dico_edge import DicoError
from dico_edge.gallery.records import Pictures
from dico_edge.gallery.store import Gallery
from dico_edge.scoring.score import unit
from tests.support.galleries import contents, made_up

steps = st.tuples(
    st.sampled_from(["add", "add", "erase one", "erase source", "repair", "torn tail"]),
    st.sampled_from("abc"),
    st.integers(0, 5),
)


@settings(derandomize=True, deadline=None, max_examples=40, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(steps, max_size=14))
def test_the_store_behaves_like_a_dictionary_that_remembers_erasures(model, steps):
    expected, erased = {}, set()
    with (
        tempfile.TemporaryDirectory() as path,
        Gallery.for_indexing(path, model.bundle) as writer,
        Gallery(path) as reader,
    ):
        for action, name, number in steps:
            if action == "add":
                for record in made_up(writer, name, 3, seed=number, camera=name, first=number):
                    if not {name, record.id} & erased:
                        expected.setdefault(record.id, record)
            elif action == "erase one" and (sighting := f"{name}-{number}") in expected:
                writer.eraser.erase(writer.eraser.with_ids([sighting]), {})
                erased.add(expected.pop(sighting).id)
            elif action == "erase source" and any(sighting[0] == name for sighting in expected):
                writer.eraser.erase(writer.eraser.on_camera(name), {})
                expected = {sighting: record for sighting, record in expected.items() if sighting[0] != name}
                erased.add(name)
            elif action == "repair":
                dico_edge.repair(path)
            elif action == "torn tail":
                for file in writer.path.glob("*-*.[ib]*"):
                    file.write_bytes(file.read_bytes() + b"x" * (7 * number))
            snapshot = reader.scan().snapshot
            assert [reader.sightings.get(sighting).key for sighting in expected] == snapshot.rows["key"].tolist()
            for record, scanned in zip(expected.values(), snapshot.vectors, strict=True):
                assert np.vdot(unit(scanned), record.embedding.vectors) > 0.999
                assert reader.sightings.pictures(record.id) == Pictures(record.context, record.crops)


@pytest.mark.parametrize("pattern", ["vectors-*", "rows-*"])
@pytest.mark.parametrize("harm", [lambda data: data[:-5], lambda data: bytes([data[0] ^ 1]) + data[1:]])
def test_damage_to_a_scan_file_is_named_and_repaired(cli, gallery, pattern, harm):
    before, (file,) = contents(gallery), gallery.glob(pattern)
    file.write_bytes(harm(file.read_bytes()))
    message = cli("search", "red", status=1).err
    assert file.name in message and "dico-edge repair" in message
    cli("repair")
    assert contents(gallery) == before


@pytest.mark.parametrize("harm", ["emptied", "cut short", "header", "vector", "picture"])
def test_damage_to_the_database_is_named(gallery, harm):
    file = gallery / "gallery.sqlite"
    _, _, vector, pictures = next(iter(contents(gallery).values()))
    data = file.read_bytes()
    harmed = {"emptied": b"", "cut short": data[: len(data) // 2], "header": bytes(100) + data[100:]}
    harmed |= {"vector": data.replace(vector[:8], bytes(8)), "picture": data.replace(pictures[1][-40:-32], bytes(8))}
    file.write_bytes(harmed[harm])
    with pytest.raises(DicoError, match="is damaged"):
        dico_edge.info(gallery)


def test_a_newer_format_is_refused_by_name(gallery):
    with closing(sqlite3.connect(gallery / "gallery.sqlite")) as connection:
        connection.execute("PRAGMA user_version = 99")
    with pytest.raises(DicoError, match=r"has format 99.*Upgrade"):
        dico_edge.info(gallery)
