"""Pairing a sub-stream's frames with the main stream's, with no camera and no clock."""

import threading
from types import SimpleNamespace

import av
import numpy as np
import pytest

from dico_edge.footage.decode import main_stream
from dico_edge.footage.decode.connect.connection import DatedPacket, PacketDecoder
from dico_edge.footage.decode.connect.opening import CameraLink
from dico_edge.footage.decode.main_stream import MainStream, pixels_for_crops
from dico_edge.footage.frames import Frame
from tests.support import drawn

WALK, MAIN, SUB = drawn.Walk(drawn.RED_BLUE, (0, 6)), (270, 480), (120, 160)
RIGHT_EDGE = ((0.9, 0), (1, 0), (1, 1), (0.9, 1))


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    scenes = (drawn.scene([WALK], number / 10, MAIN) for number in range(60))
    with av.open(str(path := tmp_path_factory.mktemp("main") / "main.mkv"), "w") as file:
        options = {"preset": "ultrafast", "g": "10", "threads": "1"}
        video = file.add_stream("libx264", rate=10, options=options, width=MAIN[1], height=MAIN[0])
        for scene in (*scenes, None):
            file.mux(video.encode(None if scene is None else av.VideoFrame.from_ndarray(scene, "rgb24")))
    return path


def received(clip, late_by=0.0):
    """A main stream that has received the whole clip, and whose connection has since been closed."""
    stream = MainStream(CameraLink("rtsp://127.0.0.1/never-started"), lambda: 0.0, threading.Event(), 3, None)
    with av.open(str(clip)) as file:
        packets = [DatedPacket(it, float(it.pts * it.time_base) + late_by, 0) for it in file.demux() if it.size]
        decoder = PacketDecoder(file.streams.video[0].codec_context, 1.0)
        stream._read(SimpleNamespace(decoder=decoder, packets=lambda *_: packets))
    return stream


def for_crops(stream, second, alter=lambda frame: frame, box=None):
    frame = alter(stream.paired(Frame.of(drawn.scene([WALK], second, SUB), second)))
    return pixels_for_crops(frame, [SimpleNamespace(box=WALK.box(second) if box is None else box)])


@pytest.mark.parametrize("late_by", [-0.25, 0, 0.25])
def test_the_pair_shows_the_same_moment_though_the_streams_times_differ(clip, late_by):
    stream = received(clip, late_by)
    for second in (1.5, 1.8, 4.2):
        assert np.abs(for_crops(stream, second).astype(int) - drawn.scene([WALK], second, MAIN)).mean() < 2
    assert stream.decoded_packets < 45


def test_a_main_stream_that_lags_too_far_to_show_the_person_gives_no_crop(clip):
    assert for_crops(received(clip, late_by=1.5), 3).shape[:2] == SUB


def test_the_pair_is_turned_and_masked_as_the_sub_streams_frame_is(clip):
    left, top, right, bottom = WALK.box(3)
    box = (1 - bottom, left, 1 - top, right)
    pixels = for_crops(received(clip), 3, lambda frame: frame.turned(90).masked([RIGHT_EDGE]), box)
    assert pixels.shape[:2] == MAIN[::-1] and pixels[:, -25:].min() == 255 and pixels[:, :25].max() < 240


def test_a_main_stream_of_another_view_is_not_used_and_is_named(clip, caplog):
    stream = received(clip)
    frame = stream.paired(Frame.of(drawn.scene([WALK], 3, SUB) // 2, 3))
    assert pixels_for_crops(frame, []).shape[:2] == SUB
    assert not stream.is_usable and stream.problem == main_stream.OTHER_VIEW and main_stream.OTHER_VIEW in caplog.text


@pytest.mark.parametrize(("limit", "value"), [("KEPT_SECONDS", 1.5), ("KEPT_BYTES", 9000)])
def test_what_is_kept_is_bounded_and_begins_at_a_keyframe(clip, monkeypatch, limit, value):
    monkeypatch.setattr(main_stream, limit, value)
    stream = received(clip)
    assert 10 <= len(stream._packets) <= 40 and stream._packets[0].dated.packet.is_keyframe
    assert for_crops(stream, 0.5).shape[:2] == SUB and for_crops(stream, 5.5).shape[:2] == MAIN
