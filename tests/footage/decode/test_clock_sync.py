"""Dating a live stream's packets, on a simulated clock. Each test knows when every picture was really taken."""

import numpy as np
import pytest

from dico_edge.footage.decode.clock_sync import ON_TIME_SECONDS, ClockSync

TAKEN = 100 + np.arange(400) / 10


def dated(stamps, arrivals):
    """Each packet's time, or NaN where it got none, and how long each was held."""
    clock, times, held = ClockSync(), np.full(len(stamps), np.nan), np.full(len(stamps), np.nan)
    for number, (stamp, arrival) in enumerate(zip(stamps, arrivals, strict=True)):
        for earlier, time in clock.add(number, stamp, arrival):
            times[earlier], held[earlier] = np.nan if time is None else time, arrival - arrivals[earlier]
    return times, held


def held_up(start, end, catch_up=np.inf):
    """Arrivals when nothing gets through from `start` to `end`, and the link then runs at `catch_up` times the rate."""
    return np.where(start < TAKEN, np.maximum(TAKEN, end + (TAKEN - start) / catch_up), TAKEN)


def test_a_steady_camera_waits_only_for_its_first_frames():
    times, held = dated(TAKEN + 5000, TAKEN)
    assert times == pytest.approx(TAKEN) and held.max() < 1.7 and not held[20:].any()


@pytest.mark.parametrize("opening", [0.8, 4, 12])
@pytest.mark.parametrize("first_stamp", [5100, None])
def test_frames_that_are_old_when_the_stream_opens_keep_their_times(opening, first_stamp):
    stamps = [first_stamp, *(TAKEN[1:] + 5000)]
    assert dated(stamps, np.maximum(TAKEN, 100 + opening))[0][1:] == pytest.approx(TAKEN[1:])


@pytest.mark.parametrize("catch_up", [1.5, 3, np.inf])
def test_frames_that_are_held_up_on_the_way_keep_their_times(catch_up):
    assert dated(TAKEN, held_up(110, 114, catch_up))[0] == pytest.approx(TAKEN, abs=ON_TIME_SECONDS)


@pytest.mark.parametrize("rate", [0.1, 0.4, 0.9, 1.001, 1.1, 2.5, 4])
def test_timestamps_at_a_wrong_rate_give_true_times_even_across_a_stall(rate):
    times, held = dated(TAKEN * rate, held_up(128, 131))
    assert times[1:] == pytest.approx(TAKEN[1:], abs=0.35) and not held[-50:].any()


@pytest.mark.parametrize("stamp", [None, 7.0])
def test_a_stream_with_no_timestamps_or_ones_that_stand_still_gives_true_times(stamp):
    assert dated([stamp] * len(TAKEN), held_up(128, 131))[0] == pytest.approx(TAKEN, abs=0.2)


@pytest.mark.parametrize("jump", [-3600, -5, -0.4, 0.6, 5, 3600])
@pytest.mark.parametrize("arrivals", [TAKEN, held_up(109, 112)], ids=["steady", "in a stall"])
def test_a_jump_of_the_cameras_clock_moves_no_time_by_much(jump, arrivals):
    times, _ = dated(TAKEN + jump * (TAKEN > 110), arrivals)
    assert times == pytest.approx(TAKEN, abs=0.1 if abs(jump) > 1 else 0.7)


@pytest.mark.parametrize("clock_runs_on", [True, False])
def test_a_camera_that_pauses_gives_true_times_on_both_sides(clock_runs_on):
    taken = TAKEN + 4 * (TAKEN > 110)
    assert dated(taken if clock_runs_on else TAKEN, taken)[0] == pytest.approx(taken)


def test_frames_that_come_in_clumps_are_spread_out_again():
    times, _ = dated(TAKEN, np.ceil(TAKEN / 2) * 2)
    assert times[:-20] == pytest.approx(TAKEN[:-20], abs=0.15)


def test_frames_that_nothing_can_date_get_no_time_rather_than_a_wrong_one():
    """Behind a stall, the camera's buffer overflows and its clock is reset."""
    kept = (TAKEN < 111) | (TAKEN > 113)
    times, _ = dated((TAKEN - 100 * (TAKEN > 113))[kept], held_up(110, 114)[kept])
    unknown = np.isnan(times)
    assert unknown.any() and not unknown[(TAKEN[kept] < 110) | (TAKEN[kept] > 114.5)].any()
    assert times[~unknown] == pytest.approx(TAKEN[kept][~unknown], abs=0.1)


def test_an_hour_of_drift_adds_up_to_nothing():
    taken = np.arange(0, 3600, 1.0)
    assert np.abs(dated(taken * 0.999, taken)[0] - taken).max() < 0.05


def test_a_flood_of_packets_is_not_held_without_limit():
    clock = ClockSync()
    assert sum(len(clock.add(number, number / 25, 0.0)) for number in range(7000)) > 6000
