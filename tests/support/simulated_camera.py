"""A badly behaved camera, its network and a slow decoder, on a simulated clock.

The stream's own code dates, queues, skips, samples and records gaps. Only FFmpeg and the passing of time are stood in
for, so a minute of footage takes milliseconds.
"""

import threading
from dataclasses import dataclass
from fractions import Fraction
from types import SimpleNamespace

import numpy as np

from dico_edge.footage.decode.connect.connection import CameraConnection
from dico_edge.footage.decode.rtsp_reader import Stream
from dico_edge.footage.decode.video import FrameSampler
from dico_edge.footage.frames import Frame

_TICK = Fraction(1, 90_000)


@dataclass
class Footage:
    """One connection's packets. Each array has an entry for each."""

    taken: np.ndarray
    stamps: np.ndarray  # NaN where there is none.
    arrivals: np.ndarray
    keyframe_every: int = 10
    decode_seconds: float = 0.0  # For each frame.


def random_footage(random, start, seconds):
    """Late starts, wrong rates, drift, steps, pauses, stalls with bursts, clumps, jitter and slow decoding."""
    fps, sometimes = random.choice([5, 10, 15, 25]), lambda chance: random.random() < chance
    taken = start + random.choice([0, random.uniform(0, 8)]) + np.arange(round(seconds * fps)) / fps
    rate = random.choice([0.25, 0.4, 0.5, 0.83, 1.2, 2, 2.5]) if sometimes(0.3) else random.uniform(0.99, 1.01)
    stamps = random.uniform(0, 40_000) + (taken - start) * rate

    def moments(most):
        return random.uniform(taken[0], taken[-1], random.integers(most + 1))

    for moment in moments(2):
        stamps += (taken > moment) * random.choice([-1, 1]) * random.choice([random.uniform(0.2, 10), 3600])
    for moment in moments(2):  # The camera takes no pictures for a while, and its clock may stop too.
        later, pause = taken > moment, random.uniform(0.5, 4.5)
        taken, stamps = taken + later * pause, stamps + later * pause * rate * sometimes(0.7)
    arrivals = taken + random.uniform(0.02, 0.2) + random.exponential(random.uniform(0.001, 0.04), len(taken))
    stalls = [(taken[0] - 1e-6, random.uniform(0, 5), np.inf)]  # The first is FFmpeg's, as it opens the stream.
    stalls += [(moment, random.uniform(0.5, 4.5), random.choice([1.5, 3, 20, np.inf])) for moment in moments(3)]
    for moment, length, catch_up in stalls:
        arrivals = np.maximum(arrivals, np.where(taken > moment, moment + length + (taken - moment) / catch_up, 0))
    if sometimes(0.15):
        arrivals = np.ceil(arrivals / (clump := random.uniform(0.3, 2))) * clump
    stamps[: len(stamps) if sometimes(0.05) else int(sometimes(0.7))] = np.nan
    decode_seconds = (random.uniform(1, 2) if sometimes(0.25) else 0.1) / fps
    return Footage(taken, stamps, np.maximum.accumulate(arrivals), fps * random.choice([1, 2, 4]), decode_seconds)


class _Sampler(FrameSampler):
    def frame(self, time, decoded):
        return Frame(time, (0, 0), None, lambda: decoded.taken)


class SimulatedStream(Stream):
    """`seen` holds, for each frame that reached the scanner, its time and when it was really taken."""

    def __init__(self, fps=3):
        super().__init__("rtsp://127.0.0.1/simulated", fps, threading.Event())
        self.seen, self.gaps, self.longest_lag, self._now = [], [], 0.0, 0.0

    def now(self):
        return self._now

    def play(self, footage):
        """One connection, from its first packet to its end."""
        camera = CameraConnection(self._container(footage), "tcp", 0.0)
        self._begin(camera.decoder)
        self._sampler, self._camera, self._footage, self._free_at = _Sampler(self._fps, 1.0), camera, footage, 0.0
        for dated in camera.packets(self.now, self._fps):
            self._packets.put(dated)
        self._decode_until(np.inf)
        self._fault, self.connected = "the stream ended", False

    def _decode_until(self, moment):
        """Let the decoder work for as long as it can before `moment`."""
        while max(self._free_at, self._now) < moment and self._packets._packets:
            self._now = max(self._free_at, self._now)
            self._free_at, self.longest_lag = self._now + self._footage.decode_seconds, max(self.longest_lag, self.lag)
            self._decode_next(self._camera.decoder, self._sampler)
            for frame in iter(self.take, None):
                self.seen.append((frame.time, frame.convert()))
                self.gaps += frame.gaps

    def _container(self, footage):
        def decode(packet):
            return [SimpleNamespace(pts=packet.pts, taken=packet.taken, key_frame=packet.is_keyframe, is_corrupt=False)]

        def demux():
            rows = zip(footage.taken.tolist(), footage.stamps.tolist(), footage.arrivals.tolist(), strict=True)
            for number, (taken, stamp, arrival) in enumerate(rows):
                self._decode_until(arrival)
                self._now, ticks = arrival, None if np.isnan(stamp) else round(stamp * _TICK.denominator)
                facts = {"stream": video, "size": 1000, "is_keyframe": number % footage.keyframe_every == 0}
                yield SimpleNamespace(pts=ticks, dts=ticks, time_base=float(_TICK), taken=taken, **facts)

        codec = SimpleNamespace(codec=SimpleNamespace(canonical_name="h264"), decode=decode, flush_buffers=lambda: None)
        video = SimpleNamespace(index=0, codec_context=codec, sample_aspect_ratio=1)
        return SimpleNamespace(streams=SimpleNamespace(video=[video]), format=SimpleNamespace(name="rtsp"), demux=demux)
