from datetime import datetime
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from dico_edge import DicoError, UsageError
from dico_edge.footage.metadata.file_names import read_name
from dico_edge.footage.metadata.labels import Labeller
from tests.support import drawn
from tests.support.labelling import label

AT = "2026-12-25T14:03:07+01:00"


@pytest.mark.parametrize(
    ("name", "camera"),
    [
        ("192.168.1.64_01_20261225140307123_MOTION_DETECTION.jpg", "192.168.1.64_01"),
        ("ch01_20261225140307.mp4", "ch01"),
        ("NVR_ch3_main_20261225140307_20261225150000.dav", "NVR_ch3"),
        ("porch/2026-12-25/001/dav/14/14.03.07-14.05.00[M][0@0][0].dav", "porch"),
        ("drive/Mp4Record/2026-12-25/RecM01_20261225_140307_140500_6D28808_1A468F9.mp4", "drive"),
        ("Gate_00_20261225140307.mp4", "Gate_00"),
        ("recordings/2026-12-25/13/back_door/03.07.mp4", "back_door"),
        ("gate-2026-12-25T13:03:07Z.mkv", "gate"),
        ("gate 2026-12-25 14.03.07.mp4", "gate"),
        ("gate_20261225-140307-1500.mp4", "gate"),
        ("lobby/VID_20261225_140307.mp4", "lobby"),
    ],
)
def test_recorders_names_give_the_camera_and_time(name, camera):
    assert label(name) == (camera, AT, "name", [])


@pytest.mark.parametrize(
    "name", ["gate.mp4", "gate/00000000123000000.mp4", "gate/2026-12-25.mp4", "gate/20261399250000.mp4"]
)
def test_a_time_is_never_invented(name):
    assert label(name, "1970-01-01T00:00:00Z", modified=1.7e9)[:3] == ("gate", None, None)


@settings(derandomize=True, deadline=None)
@given(st.datetimes(datetime(2001, 1, 1), datetime(2099, 1, 1)), st.sampled_from(["%Y%m%d%H%M%S", "%Y-%m-%d_%H-%M-%S"]))
def test_any_time_in_a_name_reads_back(moment, form):
    assert read_name(Path(f"/cam7_{moment:{form}}.mp4")).time == moment.replace(microsecond=0)


def test_what_the_user_states_comes_first():
    name, metadata = "gate_20200101000000.mp4", "2026-12-25T13:03:07.000000Z"
    assert label(name, metadata, start="25 Dec 2026 14:03:07", camera="yard")[:3] == ("yard", AT, "flag")
    assert label("yard#251226-140307.mp4", name_pattern="{camera}#%d%m%y-%H%M%S")[:3] == ("yard", AT, "pattern")
    assert label("gate.mp4", metadata)[1:3] == (AT, "metadata")
    with pytest.raises(UsageError, match="whole time"):
        Labeller(name_pattern="%H%M")


def test_the_repeated_hour_is_settled_by_the_files_own_times_or_flagged():
    name, second = "gate_20261025023000.mp4", datetime.fromisoformat("2026-10-25T02:30:00+01:00")
    assert label(name, modified=second.timestamp() + 300)[1::2] == (second.isoformat(), [])
    _, time, _, warnings = label(name)
    assert time == "2026-10-25T02:30:00+02:00" and "came twice" in warnings[0]
    assert "does not exist" in label("gate_20260329023000.mp4")[3][0]


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("file,time,camera\na/b.mp4,2026-12-25 14:03:07,Entrée\n", "utf-8"),
        (
            "Site export;;\r\n;;\r\nFile Name;Start Time;CAMERA\r\nA\\B.MP4;25.12.2026 14:03:07;Entrée\r\n;;\r\n",
            "utf-8-sig",
        ),
        ("camera\tdate\ttime\tfile\nEntrée\t12/25/2026\t2:03:07 PM\tb.mp4\n", "utf-16"),
    ],
)
def test_sidecars_read_as_spreadsheets_save_them(tmp_path, text, encoding):
    (tmp_path / "times.csv").write_bytes(text.encode(encoding))
    assert label("a/b.mp4", sidecar=tmp_path / "times.csv") == ("Entrée", AT, "sidecar", [])


def test_every_bad_sidecar_row_is_named(tmp_path):
    (tmp_path / "times.csv").write_text("file,time\na.mp4,01/02/2026 10:00\nb.mp4,2026-12-25\n")
    with pytest.raises(DicoError, match=r"line 2.*day/month(.|\n)*line 3.*no time of day"):
        Labeller(sidecar=tmp_path / "times.csv")


def test_exif_and_container_times_reach_the_hits(tmp_path, index, search):
    exif = Image.Exif()
    exif[0x8769] = {0x9003: "2026:12:25 14:03:07", 0x9011: "+01:00"}
    drawn.write_still(tmp_path / "in" / "a.jpg", exif=exif)
    metadata = {"creation_time": "2026-12-25T13:03:06Z"}
    drawn.write_video(tmp_path / "in" / "b.mp4", 3, [drawn.Walk(drawn.RED_BLUE, (1, 3))], metadata=metadata)
    index(tmp_path / "in", timezone="Europe/Paris")
    assert [(hit.time, hit.time_from) for hit in search("red").hits] == [(AT, "metadata")] * 2
