"""A camera whose clock moves only when the test plays frames, so that nothing waits and no frame is ever dropped."""

import time

import av

from dico_edge.footage.decode.rtsp_reader import BUFFERED_FRAMES, Stream
from dico_edge.footage.frames import Frame
from tests.support import drawn
from tests.support.waiting import until

ADDRESS = "rtsp://127.0.0.1/scripted"  # Nothing ever connects to it.
_FPS = 6  # Every frame goes to the ring buffer, and every second one to the scanner.


class ScriptedCamera:
    """Put `open` in the place of `Stream`. `now` is in seconds since `began`, and setting `began` sets the clock."""

    def __init__(self, began=None):
        self.began, self.now, self.stream = time.time() if began is None else began, 0.0, None
        self._played = 0

    def open(self, *arguments):
        self.stream = _ScriptedStream(self, *arguments)
        return self.stream

    def frames(self, walks, until_second):
        """Play on from where it last stopped, and yield after each frame that is left for the scanner."""
        while self._played <= round(until_second * _FPS):
            stream, number, self._played = self.stream, self._played, self._played + 1
            self.now = round(number / _FPS, 3)
            if stream.ring_buffer:
                stream.ring_buffer.add(
                    stream.now(), av.VideoFrame.from_ndarray(drawn.scene(walks, self.now), "rgb24"), 1.0
                )
            if number % 2 == 0:
                stream._deliver(Frame.of(drawn.scene(walks, self.now), stream.now()), "outage")
                yield

    def play(self, walks, until_second):
        """For a `watch` on another thread. It returns once that has taken the last frame."""
        until(lambda: self.stream and self.stream.is_open)
        for _ in self.frames(walks, until_second):
            until(lambda: self.stream.waiting < BUFFERED_FRAMES // 2)
        until(lambda: not self.stream.waiting)

    def drop_out(self, seconds):
        self.stream._fault, self.stream.connected = "Connection refused", False
        self._played += round(seconds * _FPS)
        self.now = round((self._played - 1) / _FPS, 3)


class _ScriptedStream(Stream):
    def __init__(self, camera, *arguments):
        super().__init__(*arguments)
        self._camera, self._opened_at, self.is_open = camera, camera.now, False

    def start(self):
        self.is_open = True

    def join(self):
        self.is_open = False

    def now(self):
        return round(self._camera.now - self._opened_at, 3)

    def unix_time(self):
        return self._camera.began + self._camera.now
