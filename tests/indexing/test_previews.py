import dico_edge
from tests.support import drawn


def test_a_preview_gives_each_files_labels_and_their_origins(site, tmp_path):
    (tmp_path / "times.csv").write_text("file,time\nvisitor.jpg,2026-03-12 08:00\n")
    (tmp_path / "page.mp4").write_text("<html>")
    footage = [site, drawn.backdate(tmp_path / "page.mp4")]
    files = dico_edge.preview(footage, timezone="Europe/Paris", sidecar="times.csv")
    assert [(each.kind, each.camera, each.camera_from, each.time, each.time_from, each.seconds) for each in files] == [
        ("still", "door", "folder", "2026-03-12T08:00:00+01:00", "sidecar", None),
        ("video", "gate", "name", "2026-03-10T22:00:00+01:00", "name", 16),
        ("video", "yard", "name", "2026-03-11T09:00:00+01:00", "name", 6),
        ("skipped", None, None, None, None, None),
    ]
    assert [each.warnings for each in files] == [[], [], [], ["not a video or image"]]


def test_a_dry_run_needs_no_model_and_writes_nothing(cli, site, tmp_path):
    arguments = ("index", site, "--dry-run", "--model", "no-such-bundle")
    lines = [" ".join(line.split()) for line in cli(*arguments).out.splitlines()]
    assert lines[2].startswith("gate name 2026-03-10T22:00:00+01:00 name 0:16 /")
    assert lines[-1] == "3 files from 3 cameras, 1 with no time, and 0 to skip. Nothing was indexed."
    assert [file["camera"] for file in cli(*arguments, "--camera", "x", "--json").json["files"]] == ["x"] * 3
    assert list(tmp_path.iterdir()) == []
