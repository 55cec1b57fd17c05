"""No single file ends a run, and none is taken for read when it was not."""

import shutil
from pathlib import Path

import pytest

import dico_edge
from dico_edge.footage.metadata.labels import Labeller
from dico_edge.indexing import encoding, file_scan, grown_files
from dico_edge.indexing.intake import Intake
from tests.support import drawn, faulty
from tests.support.galleries import contents, sql


def test_a_read_error_leaves_the_file_unfinished_and_the_next_run_reads_the_rest(index, tmp_path, monkeypatch):
    walks = [*drawn.THREE_WALKS, drawn.Walk(drawn.RED_BLUE, (55, 58))]
    clip = drawn.write_video(tmp_path / "in" / "gate.ts", 60, walks, fps=5)
    drawn.write_still(tmp_path / "in" / "other.jpg")
    index(clip.parent, tmp_path / "whole")
    failed = faulty.fail_reads(monkeypatch.setattr, lambda _: True, share=0.85)
    assert index(clip.parent).files[0].status == "skipped" and failed == ["gate.ts"]
    assert "Input/output error" in dico_edge.info()["coverage"]["skipped"][0]["cause"]
    assert sql(tmp_path / "gallery", "SELECT complete FROM sources WHERE kind = 'video'") == [(0,)]
    index(clip.parent)
    assert contents(tmp_path / "gallery") == contents(tmp_path / "whole")
    assert dico_edge.info()["coverage"]["skipped"] == dico_edge.info()["coverage"]["gaps"] == []


@pytest.mark.parametrize("jobs", [1, 3])
@pytest.mark.parametrize(
    ("owner", "name", "error"),
    [
        (grown_files, "heads_of", OSError(5, "Input/output error")),
        (file_scan, "open_media", ZeroDivisionError("odd header")),
        (file_scan, "Prefetcher", RecursionError("odd boxes")),
        (Labeller, "labels", OverflowError("odd date")),
        (encoding, "_record", KeyError("odd track")),
    ],
)
def test_whatever_one_file_raises_the_others_are_indexed(index, site, monkeypatch, owner, name, error, jobs):
    true, victim = getattr(owner, name), []

    def failing(*arguments, **options):
        subject = arguments[1] if name == "_record" else None  # Its crops are encoded again, apart from the others'.
        if not victim or (subject and subject in victim):
            victim.append(subject)
            raise error
        return true(*arguments, **options)

    monkeypatch.setattr(owner, name, failing)
    files = index(site, jobs=jobs).files
    assert sorted(result.status for result in files) == ["indexed", "indexed", "skipped"]
    assert error.args[-1] in next(result for result in files if result.status == "skipped").warnings[0]
    monkeypatch.undo()
    assert index(site).sightings == 5


@pytest.mark.parametrize(
    ("method", "kind"), [("detect", RuntimeError), ("encode_crops", RuntimeError), ("detect", KeyboardInterrupt)]
)
def test_a_fault_of_the_model_ends_the_run_and_blames_no_file(index, site, monkeypatch, method, kind):
    def broken(*_):
        raise kind("the device has fallen off the bus")

    monkeypatch.setattr(dico_edge.Model, method, broken)
    with pytest.raises(kind, match="off the bus"):
        index(site)
    assert {entry["cause"] for entry in dico_edge.info()["coverage"]["skipped"]} == {"not indexed yet"}


def test_a_grown_file_that_is_deleted_while_it_is_read_costs_a_warning(index, tmp_path, monkeypatch):
    clip = drawn.write_video(tmp_path / "gate.ts", 16, drawn.THREE_WALKS)
    whole, store = clip.read_bytes(), Intake.store
    clip.write_bytes(whole[: len(whole) // 376 * 188])
    index(drawn.backdate(clip))
    clip.write_bytes(whole)
    drawn.backdate(clip)
    monkeypatch.setattr(Intake, "store", lambda *arguments: clip.unlink(missing_ok=True) or store(*arguments))
    (result,) = index(clip).files
    assert (result.sightings, result.warnings) == (3, ["it was deleted while it was read, so it has no clips"])


def test_a_line_break_in_a_name_is_never_printed(cli, bundle, site, tmp_path):
    folder = tmp_path / "in"
    folder.mkdir()
    drawn.backdate(Path(shutil.copy(site / "door" / "visitor.jpg", folder / "a\nWarning: b.jpg")))
    (folder / "c\nError: d.mp4").touch()
    runs = [cli("index", folder, "--model", bundle), cli("search", "red"), cli("index", "e\nf", status=1)]
    printed = "".join(run.out + run.err for run in runs)
    assert all(name in printed for name in ("a\\nWarning: b", "c\\nError: d", "e\\nf"))
    assert not any(name in printed for name in ("a\nWarning: b", "c\nError: d", "e\nf"))
