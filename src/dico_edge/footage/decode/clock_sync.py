"""Deciding when each packet of a live stream was recorded, on this machine's clock. Nothing else does.

There are two clues, and each can mislead. A packet's arrival is late if the network or FFmpeg held it up. Its timestamp
comes from a clock that may drift, jump, stand still or run at another rate altogether. So arrivals set the time, and
timestamps only say how far apart packets were:

- A packet that arrives when its timestamp predicts is dated at once.
- A late packet is held, with those after it, until they show why it was late. If they catch up, they were held up on
  the way, and the timestamps were right. If they settle into a steady flow that is still late, the timestamps were
  wrong, and the packets are dated backwards from that flow.
- The first packets of a connection are held in the same way, since they are often seconds old.

A packet that neither clue can date gets no time, and its picture becomes part of a gap.
"""

import math
from collections import deque
from dataclasses import dataclass
from itertools import pairwise
from statistics import median
from typing import Generic, NamedTuple, TypeVar

from dico_edge.footage.decode.timestamps import GAP_SECONDS, RESET_SECONDS

T = TypeVar("T")
# A packet that is later than this is held. Lower holds large keyframes, and higher lets times be out by as much.
ON_TIME_SECONDS = 0.3
# A flow is judged from this many samples of it, this far apart. More delays a connection's first frame, and less takes
# jitter for a wrong rate.
FLOW_SAMPLES, FLOW_SAMPLE_SECONDS = 4, 0.4
# A flow at this share of the expected pace has the expected rate. Below it the stream is catching up.
EXPECTED_PACE = (0.9, 1.15)
# A flow is steady when its slowest part is no more than this many times as slow as its fastest.
STEADY_PACE_RATIO = 1.5
# Timestamps that run fast look like a stream that is catching up, until they have done so for this long.
# Longer delays the first frame of such a camera.
FAST_RATE_SECONDS = 8.0
# Few links catch up as slowly as this pace, so while the rate is new, less time shows that it is wrong.
SLIGHTLY_FAST_PACE, SLIGHTLY_FAST_SECONDS = 0.77, 2.5
# Packets are held for no longer, and no more of them. Lower turns a slow recovery from a stall into a gap.
LONGEST_HOLD_SECONDS, MOST_HELD_PACKETS = 25.0, 3000
# The rate is an average over about this long. Shorter follows a change of frame rate sooner, and follows jitter too.
RATE_SECONDS = 10.0
# A packet whose time may be out by more than this gets none. Lower makes more gaps.
MOST_DOUBT_SECONDS = 0.75
_GUESSED_STEP_SECONDS = 0.04  # Between packets with no timestamps. The rate makes up for any error.
_IDLE_SHARE = 0.2  # Packets that are closer than this share of their step belong to one burst.
_LONGEST_BURST_SECONDS = 5.0  # What goes on for longer is a flow, whose timestamps run very fast.


@dataclass(frozen=True)
class _HeldPacket(Generic[T]):
    item: T
    arrival: float
    step: float  # Since the packet before, in the camera's seconds.
    is_jump: bool  # Whether the timestamp made no sense, so that `step` is only the usual one.


class _FlowSample(NamedTuple):
    steps: float  # The sum of the held steps, up to a packet after which the link was idle.
    arrival: float


def _pace(earlier: _FlowSample, later: _FlowSample) -> float:
    """Our seconds for each of the camera's."""
    return (later.arrival - earlier.arrival) / max(later.steps - earlier.steps, 1e-6)


class ClockSync(Generic[T]):
    """Dates the packets of one connection. It reads no clock itself, so tests can play hours through it."""

    def __init__(self) -> None:
        self._rate = 1.0  # Our seconds for each of the camera's.
        self._time: float | None = None  # Of the last packet that was dated.
        self._dated_arrival = 0.0  # When that packet arrived.
        self._stamp: float | None = None
        self._arrival = 0.0
        self._recent_steps: deque[float] = deque(maxlen=9)
        self._held: list[_HeldPacket[T]] = []
        self._held_steps = 0.0
        self._flow: deque[_FlowSample] = deque(maxlen=FLOW_SAMPLES)
        self._least_delay = math.inf  # Of any sample since the hold began, from an unknown zero.
        self._gaining_from = _FlowSample(0.0, 0.0)  # Each sample after this has had less delay than all before it.
        self._confirmed_seconds = 0.0  # For how long packets have come when the rate predicted.

    def add(self, item: T, stamp: float | None, arrival: float) -> list[tuple[T, float | None]]:
        """Take the next packet, and return those that can now be dated, in order, each with its time or None."""
        packet, dated = self._measured(item, stamp, arrival), []
        if self._held and self._sample_flow(following=packet) and self._has_settled():
            dated = self._date_backwards()
        self._held.append(packet)
        self._held_steps += packet.step
        if self._lateness() <= ON_TIME_SECONDS:
            dated += self._date_forwards()
        elif len(self._held) > MOST_HELD_PACKETS:
            dated += [(each.item, None) for each in self._release()]
            self._time = None
        return dated

    def _measured(self, item: T, stamp: float | None, arrival: float) -> _HeldPacket[T]:
        last, waited, self._arrival = self._stamp, arrival - self._arrival, arrival
        usual = median(self._recent_steps) if self._recent_steps else _GUESSED_STEP_SECONDS
        if stamp is None or last is None or stamp == last:
            self._stamp = stamp
            return _HeldPacket(item, arrival, usual, is_jump=(stamp is None) != (last is None))
        step = stamp - last
        if -RESET_SECONDS <= step < 0:  # B-frames are sent after a frame that is shown later.
            return _HeldPacket(item, arrival, 0.0, is_jump=False)
        self._stamp = stamp
        if step > 0:
            self._recent_steps.append(step)
        is_sound = 0 < step <= max(GAP_SECONDS, 3 * usual) or abs(step * self._rate - waited) <= ON_TIME_SECONDS
        return _HeldPacket(item, arrival, step if is_sound else usual, is_jump=not is_sound)

    def _lateness(self) -> float:
        """How much later the newest held packet came than its timestamp predicts."""
        if self._time is None:
            return math.inf
        return self._held[-1].arrival - (self._time + self._rate * self._held_steps)

    def _sample_flow(self, following: _HeldPacket[T]) -> bool:
        """Take the newest held packet as a sample, unless it is inside a burst or too near the last sample."""
        arrival, flow = self._held[-1].arrival, self._flow
        is_in_burst = following.arrival - arrival < _IDLE_SHARE * following.step * self._rate
        since = arrival - (flow[-1].arrival if flow else self._held[0].arrival)
        if (is_in_burst and since < _LONGEST_BURST_SECONDS) or (flow and since < FLOW_SAMPLE_SECONDS):
            return False
        flow.append(_FlowSample(self._held_steps, arrival))
        delay = arrival - self._rate * self._held_steps
        if delay >= self._least_delay or len(flow) == 1:
            self._gaining_from = flow[-1]
        self._least_delay = min(delay, self._least_delay)
        return True

    def _is_overdue(self) -> bool:
        return self._held[-1].arrival - self._held[0].arrival > LONGEST_HOLD_SECONDS

    def _has_settled(self) -> bool:
        """Whether the last sample can be taken to have come without delay. This may correct the rate."""
        flow = self._flow
        if len(flow) < FLOW_SAMPLES:
            return False
        is_overdue = self._is_overdue()
        pace, paces = _pace(flow[0], flow[-1]), [_pace(*pair) for pair in pairwise(flow)]
        delays = [sample.arrival - pace * sample.steps for sample in flow]
        if max(delays) - min(delays) > ON_TIME_SECONDS:  # There was a stall or a pause among the samples.
            return is_overdue
        if EXPECTED_PACE[0] <= pace / self._rate <= EXPECTED_PACE[1]:
            return True
        if max(paces) <= STEADY_PACE_RATIO * min(paces) and (pace > self._rate or self._runs_fast() or is_overdue):
            self._rate = pace
            return True
        return is_overdue

    def _runs_fast(self) -> bool:
        """Whether a flow that keeps gaining on its timestamps shows a wrong rate, and is not just catching up."""
        last = self._flow[-1]
        seconds, share = last.arrival - self._gaining_from.arrival, _pace(self._gaining_from, last) / self._rate
        if share >= SLIGHTLY_FAST_PACE:
            return self._confirmed_seconds < RATE_SECONDS and seconds >= SLIGHTLY_FAST_SECONDS
        return self._time is None and seconds >= FAST_RATE_SECONDS

    def _date_forwards(self) -> list[tuple[T, float | None]]:
        """Date the held packets by their steps from the last dated one, but never after their arrival."""
        assert self._time is not None
        arrival, expected = self._held[-1].arrival, self._rate * self._held_steps
        dated: list[tuple[T, float | None]] = []
        for packet in self._release():
            self._time = min(self._time + self._rate * packet.step, packet.arrival)
            dated.append((packet.item, self._time))
        # Follow the arrivals slowly, in rate and in time, so that drift never adds up.
        window = max(RATE_SECONDS, expected)
        self._rate *= 1 + (arrival - self._dated_arrival - expected) / (window + expected)
        self._time += (arrival - self._time) * expected / window
        self._dated_arrival, self._confirmed_seconds = arrival, self._confirmed_seconds + expected
        return dated

    def _date_backwards(self) -> list[tuple[T, float | None]]:
        """Date the held packets by their steps back from the newest, but never after their arrival.

        If the steps fall well short of the time that has passed, the rest is hidden at some point among them. Going
        back past a point where it may be hidden, packets get no time. Nor do any but the last of a hold that ran out.
        """
        is_opening, is_overdue, steady_since = self._time is None, self._is_overdue(), self._flow[0].arrival
        hides_time = self._lateness() > MOST_DOUBT_SECONDS
        time = self._time = self._dated_arrival = self._held[-1].arrival
        later, is_doubtful = self._held[-1], False
        dated: list[tuple[T, float | None]] = []
        for packet in reversed(self._release()):
            if packet is not later:
                time = min(time - self._rate * later.step, packet.arrival)
                # A camera may pause with its clock stopped. Where packets were held up, such a pause would not show.
                silence = later.arrival - packet.arrival - self._rate * later.step
                was_held_up = (
                    packet.arrival <= steady_since and max(silence, packet.arrival - time) > MOST_DOUBT_SECONDS
                )
                is_doubtful |= hides_time and (later.is_jump or (was_held_up and not is_opening))
                is_doubtful |= is_overdue and packet.arrival < steady_since
            dated.append((packet.item, None if is_doubtful else time))
            later = packet
        return dated[::-1]

    def _release(self) -> list[_HeldPacket[T]]:
        held, self._held, self._held_steps = self._held, [], 0.0
        self._flow.clear()
        self._least_delay = math.inf
        return held
