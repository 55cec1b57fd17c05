import threading

import numpy as np
import pytest

from dico_edge.footage.decode.clock_sync import ClockSync
from dico_edge.footage.decode.rtsp_reader import Stream
from tests.support.cameras import Camera
from tests.support.waiting import until

TAKEN = 100 + np.arange(200) / 10


def pinned(stamps, arrivals, is_live, asked=100):
    pinning = ClockSync(asked, 0, is_live=is_live)
    return np.array([pinning.time_of(stamp, now) for stamp, now in zip(stamps, arrivals, strict=True)])


@pytest.mark.parametrize("is_live", [False, True])
@pytest.mark.parametrize("opening", [0, 0.8, 4])
def test_a_slow_opening_makes_no_later_frame_late(is_live, opening):
    arrivals = np.maximum(TAKEN, 100 + opening)
    assert pinned(TAKEN + 5000, arrivals, is_live) == pytest.approx(arrivals)


def test_frames_that_a_camera_had_in_store_make_no_later_frame_late():
    arrivals = np.maximum(TAKEN, 106)
    assert pinned(TAKEN, arrivals, is_live=True, asked=106) == pytest.approx(arrivals)


@pytest.mark.parametrize("is_live", [False, True])
def test_frames_that_are_held_up_on_the_way_keep_their_times(is_live):
    arrivals = np.where((TAKEN > 105) & (TAKEN < 108), 108, TAKEN)
    assert pinned(TAKEN, arrivals, is_live) == pytest.approx(TAKEN)


def test_a_file_keeps_its_own_pace():
    assert pinned(TAKEN[:50], [100] * 50, is_live=False) == pytest.approx(TAKEN[:50])


@pytest.mark.parametrize("is_live", [False, True])
@pytest.mark.parametrize("jump", [-3600, 3600])
def test_a_jump_of_the_cameras_clock_moves_no_time(is_live, jump):
    assert pinned(TAKEN + jump * (TAKEN > 110), TAKEN, is_live) == pytest.approx(TAKEN)


def test_no_frame_of_an_http_camera_is_dated_after_it_came(monkeypatch):
    stop, leads = threading.Event(), []
    with Camera().serving() as camera:
        stream = Stream(camera.address, 10, stop)
        monkeypatch.setattr(stream, "_offer", lambda frame: leads.append(frame.time - stream.now()))
        stream.start()
        try:
            until(lambda: len(leads) >= 10)
        finally:
            stop.set()
            stream.join()
    assert max(leads) <= 0.001  # Times are rounded to the millisecond.
