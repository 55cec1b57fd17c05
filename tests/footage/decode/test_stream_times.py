"""Whole runs of a stream on a simulated clock: every walk has its true time, or lies in a recorded gap."""

import numpy as np
import pytest

from dico_edge.footage.decode.packet_queue import MOST_LAG_SECONDS
from dico_edge.live.session import SHORT_DROP_SECONDS
from tests.support.simulated_camera import Footage, SimulatedStream, random_footage

ALLOWED_SECONDS, WALK_SECONDS = 1.5, 3.0


def judged_walks(seed):
    """For each walk of one random run: "dated", "in a gap", or how it went wrong."""
    random, stream = np.random.default_rng(seed), SimulatedStream()
    stream.play(random_footage(random, 0, 60))
    if random.random() < 0.3:
        stream.play(random_footage(random, stream.now() + random.uniform(1, 10), 40))
    times, taken = np.array(stream.seen).T
    gaps = [gap for gap in stream.gaps if gap.cause != "dropped" or gap.end - gap.start > SHORT_DROP_SECONDS]
    # What comes after the last frame is not counted as searched.
    for start in np.arange(random.uniform(0, 5), taken[-1] - WALK_SECONDS, 5.5):
        shown = times[(taken >= start) & (taken <= start + WALK_SECONDS)]
        if len(shown) and abs(shown[0] - start) <= ALLOWED_SECONDS:
            yield "dated"
        elif any(gap.start <= start + 0.5 and start <= gap.end for gap in gaps):
            yield "in a gap"
        else:
            yield f"seed {seed}: the walk at {start:.1f} is dated {shown[:1]}"


def test_in_200_random_runs_every_walk_is_dated_within_a_second_and_a_half_or_lies_in_a_gap():
    walks = [walk for seed in range(200) for walk in judged_walks(seed)]
    assert [walk for walk in walks if walk not in ("dated", "in a gap")] == []
    assert len(walks) > 2000 and walks.count("dated") > 0.8 * len(walks)


def steady(seconds, **more):
    taken = 0.1 + np.arange(seconds * 10) / 10
    return Footage(taken, taken + 5000, taken, **more)


def test_a_decoder_at_70_percent_speed_moves_no_time_and_its_skips_are_counted():
    stream = SimulatedStream()
    stream.play(steady(170, keyframe_every=20, decode_seconds=1 / 7))
    times, taken = np.array(stream.seen).T
    assert times == pytest.approx(taken, abs=0.01)
    assert MOST_LAG_SECONDS < stream.longest_lag < MOST_LAG_SECONDS + 0.5
    assert stream.dropped == stream.skipped == pytest.approx(3 * 170 - len(times), rel=0.1)
    assert {gap.cause for gap in stream.gaps} == {"dropped"}
    assert sum(gap.end - gap.start for gap in stream.gaps) == pytest.approx(0.3 * 170, rel=0.15)


def test_a_sound_camera_has_no_gap_and_drops_nothing_though_its_frames_are_held_up():
    footage, stream = steady(60, decode_seconds=0.01), SimulatedStream()
    footage.arrivals = np.maximum(footage.arrivals, np.where(footage.taken > 30, 34, 4))
    stream.play(footage)
    assert (stream.gaps, stream.dropped, len(stream.seen)) == ([], 0, pytest.approx(180, abs=1))
