import time
from itertools import islice
from urllib.error import HTTPError
from urllib.request import urlopen

import av
import pytest

from dico_edge.live.health import capacity, looped_clip
from dico_edge.live.health.capacity import MOST_CAMERAS, most_that_pass
from dico_edge.live.health.looped_clip import LoopedClip
from tests.support import drawn


@pytest.mark.parametrize("limit", [0, 1, 4, 7, 100, MOST_CAMERAS, 1000])
def test_the_most_cameras_are_found_in_few_trials(limit):
    tried = []
    assert most_that_pass(lambda count: tried.append(count) or count <= limit) == min(limit, MOST_CAMERAS)
    assert len(tried) == len(set(tried)) <= 12


@pytest.mark.parametrize("suffix", [".mp4", ".avi"])
def test_a_clip_plays_in_a_loop_with_rising_times_and_only_at_its_secret_address(suffix, tmp_path, monkeypatch):
    monkeypatch.setattr(looped_clip, "time", type("Clock", (), {"monotonic": time.monotonic, "sleep": abs}))
    clip = drawn.write_video(tmp_path / f"clip{suffix}", 2, [drawn.Walk(drawn.RED_BLUE, (0, 2))])
    with av.open(str(clip)) as file:
        pictures = [frame.to_ndarray().tobytes() for frame in file.decode(video=0)]
    with LoopedClip(clip).serving() as address, av.open(f"{address}0") as camera:
        frames = list(islice(camera.decode(video=0), 2 * len(pictures)))
        with pytest.raises(HTTPError, match="404"):
            urlopen(address.rsplit("/", 2)[0] + "/0")
    assert [frame.to_ndarray().tobytes() for frame in frames] == 2 * pictures
    assert frames[len(pictures)].time - frames[0].time == pytest.approx(2, abs=0.01)


def test_bench_names_what_is_wrong_with_a_clip(cli, bundle, tmp_path):
    (tmp_path / "notes.mp4").write_text("not a video")
    assert "cannot be played: not a video" in cli("bench", bundle, "--cameras", "notes.mp4", status=1).err
    assert "cannot be played" in cli("bench", bundle, "--cameras", "missing.mp4", status=1).err
    assert "still picture" in cli("bench", bundle, "--cameras", drawn.write_still(tmp_path / "a.jpg"), status=1).err
    assert "goes with --cameras" in cli("bench", bundle, "--fps", 2, status=2).err


@pytest.mark.heavy
def test_bench_runs_the_cameras(cli, bundle, tmp_path, monkeypatch):
    for name, value in {"TRIAL_SECONDS": 1, "SETTLING_SECONDS": 120, "MOST_CAMERAS": 2, "BEAT_SECONDS": 0.2}.items():
        monkeypatch.setattr(capacity, name, value)
    clip = drawn.write_video(tmp_path / "clip.mp4", 2, [drawn.Walk(drawn.RED_BLUE, (0, 2))])
    said = cli("bench", bundle, "--cameras", clip, "--backend", "cpu").out
    assert "keeps up with at least 2 cameras like this one, 320x240 at 10 frames a second" in said
