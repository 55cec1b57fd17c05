"""Names of the kinds that recorders, phones and export tools write. Each began at 22:03:07 in New York."""

from datetime import datetime
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dico_edge import UsageError
from dico_edge.footage.metadata.container_tags import ContainerTags
from dico_edge.footage.metadata.file_names import read_name
from tests.support import labelling

AT = "2026-07-14T22:03:07-04:00"
NAMES = """
gate 2026-07-14 10.03.07 PM.mp4 | gate
gate_2026-07-14_10-03-07pm.mp4 | gate
gate_20260714_100307PM.mp4 | gate
gate 2026-07-14 PM 10.03.07.mp4 | gate
gate 2026-07-14 22.03.07 PM.mp4 | gate
gate 2026-07-14 at 10.03.07\u202fp.m..mp4 | gate
gate/WhatsApp Video 2026-07-14 at 10.03.07 PM.mp4 | gate
gate 14.07.2026 22.03.07.mp4 | gate
gate_14072026_220307.mp4 | gate
gate_07142026220307.mp4 | gate
gate 14 Jul 2026 22h03m07s.mp4 | gate
gate July 14, 2026 at 10.03.07 PM.mp4 | gate
gate_2026-Jul-14_22-03-07.mp4 | gate
gate_2026_7_14_22_03_07.mp4 | gate
gate_2026年07月14日22时03分07秒.mp4 | gate
gate_22-03-07_2026-07-14.mp4 | gate
gate_2026-07-14 22:03:07.250.mp4 | gate
cam 12 2026-07-14 22.03.07.mp4 | cam 12
cam_01_02_20260714220307.mp4 | cam_01_02
gate.20260715_020307Z.mp4 | gate
gate_20260715_020307123Z.mp4 | gate
gate_2026-07-15_02-03-07_UTC.mp4 | gate
gate 2026-07-15 02.03.07 (utc).mp4 | gate
gate 2026-07-15 04.03.07 GMT+2.mp4 | gate
gate 2026-07-15 07.33.07 UTC+05.30.mp4 | gate
gate 2026-07-14 19.03.07 GMT-7.mp4 | gate
gate_20260715_040307+0200.mp4 | gate
gate_20260715T040307+02.mp4 | gate
gate_20260714_190307-0700.mp4 | gate
gate_2026-07-14T19-03-07-07-00.mp4 | gate
gate_2026-07-14T19_03_07.250-07_00.mp4 | gate
gate 2026-07-14 7.03.07 PM PDT.mp4 | gate
gate 2026-07-15 04.03.07 CEST.mp4 | gate
gate_2026-07-15_04-03-07_Europe-Paris.mp4 | gate
gate 2026-07-14 19.03.07 America_Los_Angeles.mp4 | gate
G4 Pro 7-14-2026, 22.03.07 EDT - 7-14-2026, 22.03.09 EDT.mp4 | G4 Pro
gate/GMT20260715-020307_Recording_640x360.mp4 | gate
gate/PXL_20260715_020307123.NIGHT.jpg | gate
gate/IMG_20260714_220307_BURST001_COVER.jpg | gate
gate_20260714_220307-0001.jpg | gate
gate_2026-07-14_22-03-07-01.jpg | gate
gate/1784080987.mp4 | gate
gate_1784080987250.jpg | gate
1784080987_gate.mp4 | gate
gate/2026071422/03M07S_1784080987.mp4 | gate
gate/20260714PM/gate-20260714-220307-1784080987.mp4 | gate
2026-07-14_22-03-07-left_repeater.mp4 | left_repeater
20260714220307_Front Door.mp4 | Front Door
20260714_220307_cam2.mp4 | cam2
20260714_220307_camera01.mp4 | camera01
20260714_220307_Garage2.mp4 | Garage2
20260714_220307_door_2.mp4 | door_2
20260714_220307_WEST.mp4 | WEST
20260714_220307_Amcrest.mp4 | Amcrest
20260714_220307_192.168.1.64.mp4 | 192.168.1.64
20260715_020307Z_gate_0001.mp4 | gate
20260714_220307-20260714_220309_gate.mp4 | gate
NVR_20260714_220307_ch2.mp4 | ch2
shop_20260714_220307_ch2.mp4 | shop_ch2
2026_0714_220307_001R.MP4 | R
gate/20260714_220307_motion.mp4 | gate
gate/20260714_220307 (1).mp4 | gate
gate/20260714/22/20260714_220307_A1B2_ACCC8E012345.mkv | gate
gate/2026-07-14/220307.mp4 | gate
gate/2026-07-14/10.03.07 PM.mp4 | gate
gate/2026/07/14/22-03-07.mp4 | gate
gate/2026/07/14/22/03/07.jpg | gate
gate/2026/7/14/22.03.07.mp4 | gate
gate/2026/Jul/14/220307.mp4 | gate
gate/2026-07/14/22/0307.mp4 | gate
gate/202607/14/220307.mp4 | gate
gate/2026/07/14_220307.mp4 | gate
gate/2026/07/2026-07-14/22-03-07.mp4 | gate
gate/20260714/22/03-07.mp4 | gate
gate/2026071422/0307.mp4 | gate
gate/2026Y07M14D22H/03M07S60.mp4 | gate
gate/14-07-2026/22-03-07.mp4 | gate
gate_2026-07-14/22-03-07.mp4 | gate
2026-07-14/gate/22-03-07.mp4 | gate
2026-07-14/gate_220307.mp4 | gate
2026-07-14/cam_01_22-03-07.mp4 | cam_01
2026-07-14/22-03-07_gate.mp4 | gate
26-07/26-07-14/22-03-07_Porch_001.mp4 | Porch
gate/2026-07-14/001/jpg/22/03/07[M][0@0][0].jpg | gate
gate/2026-07-14/001/jpg/22/03.07[M][0@0][0].jpg | gate
gate/2026-07-14/pic_001/22.03.07[M][0@0][0].jpg | gate
nvr1/2026-07-14/002/dav/22/22.03.07-22.03.09[M][0@0][0].dav | nvr1_002
gate/A260714_220307_220321.265 | gate
gate/20260714/record000/P260714_220307_221307.264 | gate
gate/20260714/images/A26071422030700.jpg | gate
events/12/26/07/14/22/03/07/00001-capture.jpg | 12
3/2026-07-14/22-03-07.mp4 | 3
3/2026/07/14/22-03-07.mp4 | 3
3/20260714_220307.mp4 | 3
shop/3/20260714_220307.mp4 | shop_3
gate/07/14/20260714_220307.mp4 | gate
[gate] [2026-07-14] [22-03-07].mp4 | gate
gate 14th July 2026 10.03.07pm.mp4 | gate
1_2026-07-14_22-03-07_123.mkv | 1
gate/01_20260714_220307.mp4 | gate
01-20260714220307.mkv | site
2026-07-14/2/22-03-07.mp4 | 2
2026-07-14/22/22-03-07.mp4 | site
recordings/2026-07-15/02/12/03.07.mp4 | 12
zm/events/7/26/07/14/22/03/07/55-video.mp4 | 7
gate/2026-07-14/22h/03m07s.mp4 | gate
gate/20260714/22/220307123.jpg | gate
gate/20260714/rec220307.mp4 | gate
gate/clips/20260714_220307.mp4 | gate
"""


def label(name, metadata=None, **options):
    text = metadata.as_text() if metadata else None
    return labelling.label(name, text, **{"timezone": "America/New_York"} | options)


@pytest.mark.parametrize(("name", "camera"), [line.split(" | ") for line in NAMES.strip().splitlines()])
def test_a_name_gives_its_camera_and_time(name, camera):
    assert label(name) == (camera, AT, "name", [])


@pytest.mark.parametrize(
    ("name", "time"),
    [
        ("gate 2026-07-14 12.03.07 AM.mp4", "00:03:07"),
        ("gate 2026-07-14 12.03.07 PM.mp4", "12:03:07"),
        ("gate 2026-07-14 9.03 pm.mp4", "21:03:00"),
        ("gate_20260714_2203.mp4", "22:03:00"),
        ("gate/record/20260714/22/03.mp4", "22:03:00"),
        ("gate/2026-07-14/22-03.mp4", "22:03:00"),
        ("gate/2026-07-14/00/000307.mp4", "00:03:07"),
    ],
)
def test_midnight_noon_and_names_with_no_seconds(name, time):
    assert label(name) == ("gate", f"2026-07-14T{time}-04:00", "name", [])


@pytest.mark.parametrize(
    "name",
    [
        "gate/2026-07-14/000012.jpg",
        "gate/2026-07-14/IMG_1234.jpg",
        "gate/2026-07-14/DSC101234.jpg",
        "gate/2026-07-14/IMG_101234.jpg",
        "gate/2026-07-14/101234/101234-video.mp4",
        "gate/2026-07-14/22-00/03-07.mp4",
        "gate/2026-07-14/1012.mp4",
        "gate/IMG-20260714-WA0001.jpg",
        "gate/20260714_0001.jpg",
        "gate/0002_c1s1_000451_03.jpg",
        "gate/010203_040506_07.jpg",
        "gate/9784080987.mp4",
        "gate/ab1784080987cd.mp4",
        "gate/22.03.07-22.03.09[M][0@0][0].dav",
        "gate/1920x1080_25.mp4",
    ],
)
def test_counters_and_serial_numbers_are_no_times(name):
    assert label(name)[:3] == ("gate", None, None)


@pytest.mark.parametrize("name", ["ch01_20000101000512.mp4", "ch01_19700101000512.mp4", "ch01/2000-01-01/00-05-12.mp4"])
def test_a_clock_that_was_never_set_gives_no_date(name):
    camera, time, _, (warning,) = label(name)
    assert (camera, time) == ("ch01", None) and "never set" in warning
    assert label(name, ContainerTags(AT))[1:3] == (AT, "metadata")


def test_a_day_and_month_that_could_be_swapped_need_other_evidence():
    name, july = "gate 7-4-2026, 10.03.07pm.mp4", "2026-07-04T22:03:07-04:00"
    _, time, _, (warning,) = label(name)
    assert time is None and "2026-04-07 or 2026-07-04" in warning
    assert label(name, ContainerTags(july))[1:] == (july, "name", [])
    assert label(name, modified=datetime.fromisoformat(july).timestamp() + 60)[1:] == (july, "name", [])
    assert label(f"2026-07-04/{name}")[1:] == (july, "name", [])
    assert label(name, name_pattern="{camera} %m-%d-%Y, %I.%M.%S%p") == ("gate", july, "pattern", [])
    assert label(name, name_pattern="{camera} %m-%d-%Y, %H.%M.%S") == ("gate", july, "pattern", [])
    with pytest.raises(UsageError, match="no %p"):
        label(name, name_pattern="%m-%d-%Y, %I.%M")


@pytest.mark.parametrize(
    ("name", "said"),
    [
        ("gate_260714_220307.mp4", "2026-07-14 or 2014-07-26, and the first was taken"),
        ("gate 2026-07-14 22.03.07 IST.mp4", "IST in the name means several zones"),
        ("gate-20260714-220307-1784084587.mp4", "also holds a Unix time, 2026-07-14 23:03:07"),
        ("gate/260714/220307.mp4", "and the first was taken"),
        ("gate/2026-07-14/22-03-07/video.mp4", "only its folder gives a time"),
        ("2026-07-14_22-03-07/gate.mp4", "only its folder gives a time"),
    ],
)
def test_a_time_that_may_be_wrong_comes_with_a_warning(name, said):
    _, time, _, (warning,) = label(name)
    assert time == AT and said in warning


def test_a_shared_abbreviation_is_the_sites_own():
    assert label("gate 2026-07-15 07.33.07 IST.mp4", timezone="Asia/Kolkata")[1::2] == ("2026-07-15T07:33:07+05:30", [])


@pytest.mark.parametrize(
    ("name", "embedded", "origin"),
    [
        (
            "gate_20260715_020307.mp4",
            ContainerTags("2026-07-15T02:03:07Z", zone_is_sure=True),
            "metadata",
        ),  # Named in UTC.
        ("gate_20260714_220307.mp4", ContainerTags("2026-07-14T22:03:07Z"), "name"),  # A dashcam's false UTC.
        (
            "gate_20260714_220307.mp4",
            ContainerTags("2026-07-20T15:11:00Z", zone_is_sure=True),
            "name",
        ),  # Exported later.
        ("gate_20260714_220307.mp4", ContainerTags("2026-07-14T22:13:07"), "name"),
    ],
)
def test_two_times_that_disagree_are_both_named(name, embedded, origin):
    _, time, time_from, (warning,) = label(name, embedded)
    assert (time, time_from) == (AT, origin) and "22:03:07" in warning and "and the metadata 2026-07-" in warning
    assert label(name, embedded, start=AT)[3] == []


def test_metadata_from_the_end_of_a_recording_agrees_with_its_name():
    assert label("gate_20260714_220307.mp4", ContainerTags("2026-07-15T02:13:09Z", True, seconds=600))[1::2] == (AT, [])


@pytest.mark.parametrize(
    "name",
    [
        "gate_20260714_220307-20260714_220357.mp4",
        "gate_ch1_main_20260714220307_20260714220357.dav",
        "gate 7-14-2026, 10.03.07pm EDT - 7-14-2026, 10.03.57pm EDT.mp4",
        "2026-07-14/22.03.07-22.03.57[M][0@0][0].dav",
        "A260714_220307_220357.265",
        "RecM01_20260714_220307_220357_6D28808_1A468F9.mp4",
        "1784080987-1784081037.mp4",
    ],
)
def test_a_span_that_is_not_the_files_length_is_named(name):
    assert label(name, ContainerTags(seconds=48.5))[3] == []
    for seconds, cause in ((2, "time-lapse"), (100, "frame rate")):
        (warning,) = label(name, ContainerTags(seconds=seconds))[3]
        assert "the name spans 50 s" in warning and cause in warning


PIECES = ["2026", "07", "14", "22", "3", "99", "1784080987", "PM", "Z", "UTC", "T", "Jul", "gate", "Europe", "٣", "İ"]


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.lists(st.tuples(st.sampled_from(PIECES), st.sampled_from(["", *"-_./ +:"])), min_size=1, max_size=10))
def test_any_name_gets_a_camera(pieces):
    name = "x" + "".join(piece + mark for piece, mark in pieces) + ".mp4"
    assert label(name)[0] and read_name(Path("/", name)) == read_name(Path("/mnt", name))
