import av
import numpy as np
import pytest

import dico_edge
from dico_edge import UsageError
from tests.support import drawn


def test_names_and_queries_stay_text_on_the_sheet_and_in_the_terminal(cli, index, tmp_path):
    index(drawn.write_still(tmp_path / "<img src=x>\x1b[2J.png"), camera="<b>[red]")
    printed = cli("search", "red <script>", "--html", "hits.html", "--explain").out
    page = (tmp_path / "hits.html").read_text()
    assert "\x1b" not in printed and "<b>[red]" in printed and "head to feet" in printed
    assert "<script" not in page and "<img src=x" not in page and "&lt;b&gt;[red]" in page
    assert page.count("data:image/jpeg") == 2 + 4


def test_clips_hold_the_hits_and_exports_are_audited(cli, gallery, tmp_path):
    cli("search", drawn.describe(drawn.GREEN_PURPLE), "--top", 1, "--clips", "clips")
    (clip,) = (tmp_path / "clips").iterdir()
    frames = [frame.to_ndarray(format="rgb24") for frame in av.open(str(clip)).decode(video=0)]
    assert np.abs(frames[25] - drawn.scene(drawn.THREE_WALKS, 13.5).astype(int)).mean() < 2.5
    entries = cli("audit", "--json").json["entries"]
    assert [entry["action"] for entry in entries] == ["search", "export"]
    assert entries[0]["detail"]["query"] == drawn.describe(drawn.GREEN_PURPLE)


def test_footage_that_has_changed_is_not_passed_off_as_the_hit(cli, index, tmp_path):
    index(drawn.write_video(tmp_path / "a.mp4", 5, drawn.THREE_WALKS))
    drawn.write_video(tmp_path / "a.mp4", 5, [])
    assert "changed or deleted" in cli("search", "red", "--clips", "clips").err
    assert [path.suffix for path in (tmp_path / "clips").iterdir()] == [".jpg"]
    with pytest.raises(UsageError, match="overwrite"):
        dico_edge.search("red", html=tmp_path / "a.mp4")
