"""Several cameras on one machine: shared mosaics, a lowered rate, and new masks."""

import threading
from contextlib import closing
from itertools import pairwise
from types import SimpleNamespace

import numpy as np
import pytest

from dico_edge.config.targets import StreamTarget
from dico_edge.footage.decode.rtsp_reader import BUFFERED_FRAMES, Stream
from dico_edge.footage.decode.tls import TlsTrust
from dico_edge.footage.detect.inference_worker import InferenceWorker
from dico_edge.footage.frames import Frame
from dico_edge.imaging.pictures import from_jpeg
from dico_edge.indexing.options import IndexOptions
from dico_edge.live.health.cameras import CameraMonitor
from dico_edge.live.inputs import stream
from dico_edge.live.inputs.rate_control import RateControl
from tests.support import drawn
from tests.support.drawn import BLUE_RED, GREEN_PURPLE, RED_BLUE, Walk
from tests.support.scripted_camera import ADDRESS, ScriptedCamera
from tests.support.shapes import ShapeModel

CROSSING = [Walk(RED_BLUE, (1, 9), (0.1, 0.9)), Walk(GREEN_PURPLE, (1, 9), (0.9, 0.1))]


@pytest.fixture
def site(bundle, monkeypatch):
    """Plays each camera its own walks, in step, and gives what each has posted."""

    def run(*walks, seconds=12, each_round=lambda *_: None, clip_seconds=0.0):
        model, scripts, cameras = ShapeModel(bundle), [ScriptedCamera() for _ in walks], []
        with closing(InferenceWorker(model)) as inference:
            for number, script in enumerate(scripts):
                monkeypatch.setattr(stream, "Stream", script.open)
                target = StreamTarget(ADDRESS, IndexOptions(camera=f"gate-{number}"), TlsTrust(), clip_seconds)
                cameras.append(stream.StreamInput(inference, target, threading.Event()))
            for _ in zip(
                *(script.frames(own, seconds) for script, own in zip(scripts, walks, strict=True)), strict=True
            ):
                each_round(scripts[0].now, cameras)
                stream.scan_round(inference, cameras)
            stream.post_track_groups(inference, cameras, final=True)
        posted = [camera.session.write_queue.take() for camera in cameras]
        return SimpleNamespace(mosaics=model.sheets(), posted=posted, cameras=cameras)

    return run


def paths(pending):
    return sorted(record.path for record in pending.batch.records)


def test_cameras_share_mosaics_and_each_keeps_its_own_people(site):
    walks = [[Walk(outfit, (1, 9), places)] for outfit, places in ((RED_BLUE, (0.1, 0.9)), (BLUE_RED, (0.8, 0.2)))] * 2
    together, alone = site(*walks), [site(own) for own in walks[:2]]
    assert [paths(each) for each in together.posted] == [paths(each.posted[0]) for each in alone] * 2
    assert all(len(paths(each)) == 1 for each in together.posted)
    assert together.mosaics < sum(each.mosaics for each in alone)


def test_a_short_machine_searches_fewer_frames_of_every_camera_loses_nobody_and_says_so(site, monkeypatch):
    full = site(CROSSING, CROSSING)
    monkeypatch.setattr(Stream, "scan_lag", 3.0)
    slowed = site(CROSSING, CROSSING)
    health = CameraMonitor(slowed.cameras, [])()
    assert [(each["state"], each["fps"], each["lag"]) for each in health] == [("slowed", 1, 3)] * 2
    assert slowed.mosaics < full.mosaics
    for pending in slowed.posted:
        assert [(path[0][0], path[-1][0]) for path in paths(pending)] == [(1, 9)] * 2
        assert [row[0] for row in paths(pending)[0][-4:]] == [6, 7, 8, 9] and pending.batch.gaps == []
        assert "searched at a lower rate, down to 1 of 3 frames a second" in pending.batch.warnings[0]
    assert full.posted[0].batch.warnings == []


def test_one_camera_with_a_slow_decoder_lowers_nobodys_rate(site, monkeypatch):
    monkeypatch.setattr(Stream, "scan_lag", 0.0)
    found = site([], [], seconds=6, each_round=lambda _, cameras: setattr(cameras[0].stream, "scan_lag", 4.0))
    assert [camera.session.fps for camera in found.cameras] == [3, 3]


def rates(lag_at, seconds, full_fps=3):
    control, seen = RateControl(full_fps), []
    for now in range(seconds):
        control.update(lag_at(now, control.fps), now)
        seen.append(control.fps)
    return seen


def test_the_rate_falls_in_steps_to_one_frame_a_second_and_comes_back():
    seen = rates(lambda now, _: 4 if now < 20 else 0, 60, full_fps=10)
    assert [rate for before, rate in pairwise([0, *seen]) if rate != before] == [10, 6, 4, 2, 1, 2, 4, 6, 10]
    assert set(rates(lambda *_: 9, 20, full_fps=0.5)) == {0.5}


def test_a_backlog_that_is_being_worked_off_lowers_no_rate():
    assert set(rates(lambda now, _: max(0, 4 - now / 4), 30)) == {3}


def test_a_rate_that_keeps_proving_too_much_is_tried_ever_less_often():
    seen = rates(lambda _, fps: 3 if fps == 3 else 0.5, 600)
    tries = [now for now in range(1, 600) if seen[now] > seen[now - 1]]
    assert np.diff(tries)[0] < 20 and np.diff(tries)[-1] >= 160


def test_a_full_buffer_is_thinned_evenly_before_any_gap_is_made():
    reader = Stream(ADDRESS, 3, threading.Event())
    for number in range(12):
        reader._offer(Frame.of(np.zeros((16, 16, 3), np.uint8), round(number / 3, 3)))
    frames = list(iter(reader.take, None))
    assert len(frames) == reader.dropped == BUFFERED_FRAMES
    assert np.diff([-1 / 3, *(frame.time for frame in frames)]).max() < 1.01


def test_new_masks_hold_from_the_next_frame_in_sightings_and_clips(site):
    left_half = [((0, 0), (0.5, 0), (0.5, 1), (0, 1))]
    walks = [
        Walk(RED_BLUE, (1, 3), (0.1, 0.3)),
        Walk(BLUE_RED, (7, 9), (0.1, 0.3)),
        Walk(GREEN_PURPLE, (7, 9), (0.7, 0.9)),
    ]
    found = site(walks, clip_seconds=5, each_round=lambda now, all: now == 6 and all[0].session.set_masks(left_half))
    (pending,), ring_buffer = found.posted, found.cameras[0].session.ring_buffer
    assert [(path[0][0], path[0][1] > 0.5) for path in paths(pending)] == [(1, False), (7, True)]
    pictures = [pending.batch.records[-1].context, *(frame.jpeg for frame in ring_buffer.between(6.1, 12))]
    assert all(from_jpeg(jpeg)[:, :150].min() > 245 for jpeg in pictures)
    assert pending.origin.settings["masks"] and drawn.backdrop(240, 320).min() < 245
