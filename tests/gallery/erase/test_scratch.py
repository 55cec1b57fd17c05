"""What a killed backup or export leaves behind is removed, since it holds pictures that erasure must reach."""

import os
import signal
import sys
from subprocess import PIPE

import pytest

import dico_edge
from dico_edge.base import files
from tests.support.galleries import sql

# Dies when the first finished file is about to be synced, with all that it wrote still hidden.
KILLED = """
import os, signal, sys
from dico_edge.base import files
from dico_edge.cli import main
files.sync = lambda path: os.kill(os.getpid(), signal.SIGKILL) if "exports" in path.parts else None
if sys.argv[1] == "cutting":
    from dico_edge.reports import cases
    cases._pack = lambda *_: os.kill(os.getpid(), signal.SIGKILL)
main(sys.argv[2:])
"""
EXPORTS = {
    "backup": ["backup", "--out", "exports/copy"],
    "dataset": ["dataset", "--out", "exports/data"],
    "cutting": ["case", "theft", "--out", "exports/theft.zip"],
    "clips": ["search", "red", "--top", "1", "--precision", "fp32", "--clips", "exports"],
}


@pytest.mark.parametrize("export", EXPORTS)
def test_erasure_removes_what_a_killed_export_left(gallery, spawn, tmp_path, export):
    ((sighting,),) = sql(gallery, "SELECT min(id) FROM sightings WHERE end > start")  # One that has a clip.
    names = {path.name for path in gallery.iterdir()}
    dico_edge.caption(sighting, "a hat")
    dico_edge.case("theft", add=sighting)
    (exports := tmp_path / "exports").mkdir()
    environment = os.environ | {"TMPDIR": str(exports)}
    killed = spawn("-c", KILLED, export, *EXPORTS[export], command=[sys.executable], env=environment, stderr=PIPE)
    _, said = killed.communicate()
    assert killed.returncode == -signal.SIGKILL, said
    assert any(path.is_file() and path.stat().st_size > 500 for path in exports.rglob("*"))
    dico_edge.forget(gallery, ids=sighting)
    assert not list(exports.iterdir())
    assert {path.suffix for path in gallery.iterdir() if path.name not in names} <= {".i8", ".bin"}


def test_an_export_that_is_still_running_is_left_alone(gallery, tmp_path):
    with files.new_folder(tmp_path / "copy", noted_in=[gallery]) as running:
        (running / "picture").write_text("kept")
        dico_edge.forget(gallery, camera="gate")
        files.write_file(tmp_path / "copy", b"")
        (tmp_path / "copy").unlink()
    assert (tmp_path / "copy" / "picture").read_text() == "kept"
    assert not list(gallery.glob("*.scratch")) and not list(tmp_path.glob(".*"))


def test_the_next_write_to_a_path_removes_what_was_left_beside_it_and_nothing_else(tmp_path):
    (tmp_path / ".a[1].csv.0123abcd.part").write_text("a file, as format 2's release left it")
    (tmp_path / ".a[1].csv.89abcdef.part" / "new").mkdir(parents=True)
    others = {".b.csv.0123abcd.part", ".a[1].csv.part", ".a1.csv.0123abcd.part"}
    for name in others:
        (tmp_path / name).touch()
    files.write_file(tmp_path / "a[1].csv", b"")
    assert {path.name for path in tmp_path.iterdir()} == others | {"a[1].csv"}


def test_a_note_that_names_anything_but_a_scratch_folder_removes_nothing(gallery, tmp_path):
    (kept := tmp_path / "kept").mkdir()
    (gallery / "0123abcd.scratch").write_text(str(kept))
    dico_edge.forget(gallery, camera="gate")
    assert list(kept.iterdir()) == []
