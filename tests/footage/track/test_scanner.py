import io
from contextlib import closing

import av
import numpy as np
import pytest

from dico_edge.footage.decode.clip_cutting import excerpt_of_file
from dico_edge.footage.decode.rtsp_reader import redacted
from dico_edge.footage.decode.video import Video
from dico_edge.imaging.boxes import box_at
from tests.support import drawn, shapes
from tests.support.drawn import Walk
from tests.support.shapes import ShapeModel


@pytest.fixture(params=["a sheet for each look", "shared sheets"])
def model(request, model, bundle):
    return ShapeModel(bundle) if request.param == "shared sheets" else model


def follow(model, walks, seconds, **options):
    return shapes.follow(model, lambda time: drawn.scene(walks, time), seconds, **options)


def test_somebody_who_stands_still_is_kept_while_the_detector_rests(model):
    walk = Walk(drawn.RED_BLUE, (2, 4, 40, 42), (0.1, 0.5, 0.5, 0.9))
    (track,), tally = follow(model, [walk], 50)
    assert (track.start, track.end) == (2, 42)
    assert box_at(np.array(track.path), 25) == pytest.approx(walk.box(25), abs=0.02)
    assert tally.detected < tally.sampled / 5
    assert len(track.views) == 3


def test_somebody_who_creeps_is_still_followed(model):
    walk = Walk(drawn.RED_BLUE, (0, 60), (0.2, 0.8))
    (track,), _ = follow(model, [walk], 60)
    assert all(box_at(np.array(track.path), time) == pytest.approx(walk.box(time), abs=0.03) for time in range(60))


def test_people_who_cross_keep_their_own_tracks(model):
    walks = [Walk(drawn.RED_BLUE, (0, 5), (0.1, 0.9)), Walk(drawn.GREEN_PURPLE, (0, 5), (0.9, 0.1))]
    tracks, _ = follow(model, walks, 6)
    assert sorted((round(track.path[0][1], 1), round(track.path[-1][1], 1)) for track in tracks) == [(0, 0.8), (0.8, 0)]


def test_a_long_stay_is_cut_with_no_time_lost(model):
    tracks, _ = follow(model, [Walk(drawn.RED_BLUE, (0, 25), (0.5, 0.5))], 30, longest=10)
    assert [(track.start, track.end) for track in tracks] == [(0, 10), (10, 20), (20, 25)]


@pytest.mark.parametrize("suffix", [".mp4", ".ts", ".avi", ".mkv"])
def test_skipping_ahead_gives_the_frames_that_reading_through_does(tmp_path, suffix):
    path = drawn.write_video(tmp_path / f"clip{suffix}", 16, drawn.THREE_WALKS)

    def read(**options):
        with closing(Video(path)) as video:
            return [(frame.time, frame.gaps, frame.small.tobytes()) for frame in video.samples(3, **options)]

    whole = read()
    assert len(whole) == 48
    assert read(after=whole[22][0], may_skip=True) == whole[23:]


def test_a_clip_shows_the_moments_that_were_asked_for(tmp_path):
    source, clip = drawn.write_video(tmp_path / "clip.ts", 16, drawn.THREE_WALKS), io.BytesIO()
    with excerpt_of_file(source, 7, 9, seekable=True) as excerpt:
        excerpt.write(clip)
    clip.seek(0)
    frames = list(av.open(clip).decode(video=0))
    assert [round(frame.time, 2) for frame in frames] == [step / 10 for step in range(21)]
    for frame in frames[::10]:
        expected = drawn.scene(drawn.THREE_WALKS, 7 + frame.time).astype(int)
        assert np.abs(frame.to_ndarray(format="rgb24") - expected).mean() < 2.5


@pytest.mark.parametrize(
    ("address", "shown"),
    [
        ("rtsp://admin:hunter2@cam:554/live", "rtsp://cam:554/live"),
        ("rtsp://admin:hun@ter/2#@cam/live?channel=2&subtype=0", "rtsp://cam/live?channel=2"),
        ("http://cam/video.cgi?user=admin&pwd=hunter2", "http://cam/video.cgi"),
        ("http://cam/video.cgi?pwd=hun@ter2", "http://cam/"),
        ("rtsp://cam/user=admin_password=hunter2_channel=1.sdp", "rtsp://cam/"),
    ],
)
def test_no_password_survives_redaction(address, shown):
    assert redacted(address) == shown


def test_a_fragmented_mp4_that_is_cut_anywhere_but_between_fragments_ends_early(tmp_path):
    whole, source = io.BytesIO(), av.open(str(drawn.write_video(tmp_path / "clip.mp4", 4, drawn.THREE_WALKS)))
    with source, av.open(whole, "w", format="mp4", options={"movflags": "frag_keyframe+empty_moov"}) as output:
        stream = output.add_stream_from_template(source.streams.video[0])
        for packet in source.demux(video=0):
            if packet.size:
                packet.stream = stream
                output.mux(packet)
    data = whole.getvalue()
    last = data.rindex(b"moof") - 4
    for length in (len(data), last + 4, data.rindex(b"mdat") - 4, data.rindex(b"mfra") - 6):
        (tmp_path / "cut.mp4").write_bytes(data[:length])
        with closing(Video(tmp_path / "cut.mp4")) as video:
            assert list(video.samples(3))
            assert [gap.cause for gap in video.final_gaps] == ["ends early"] * (length < len(data))
