"""A drawn camera with a microphone, and a webhook, on loopback."""

import json
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import av
import numpy as np

from tests.support import drawn

FPS, WALK_EVERY = 10, 6.0
_SOUND_RATE = 8000


@contextmanager
def serving_http(handler):
    handler.log_message = lambda *_: None
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


class Camera:
    """Somebody crosses it every few seconds. Set `state` to "stalled" for sound alone, or to "off"."""

    def __init__(self):
        self.began, self.state, self.address = time.time(), "on", None
        self.connections = 0
        self._zero = time.monotonic()

    def walk(self, number):
        """Its times are seconds since `began`."""
        start = number * WALK_EVERY + 1
        return drawn.Walk(drawn.TEST_OUTFITS[number % len(drawn.TEST_OUTFITS)], (start, start + 3))

    def _play(self, file):
        live = {"live": "1", "cluster_time_limit": "50", "max_interleave_delta": "100000", "flush_packets": "1"}
        with av.open(file, "w", "matroska", container_options=live) as container:
            quick = {"preset": "ultrafast", "tune": "zerolatency", "g": str(FPS), "threads": "1"}
            picture = container.add_stream("libx264", rate=FPS, options=quick, width=320, height=240)
            sound = container.add_stream("pcm_s16le", rate=_SOUND_RATE, layout="mono")
            first, number = time.monotonic(), 0
            while self.state != "off":
                time.sleep(max(0.0, first + number / FPS - time.monotonic()))
                now = first + number / FPS - self._zero
                if self.state == "on":
                    frame = av.VideoFrame.from_ndarray(drawn.scene([self.walk(int(now / WALK_EVERY))], now), "rgb24")
                    frame.pts = number
                    container.mux(picture.encode(frame))
                hum = av.AudioFrame.from_ndarray(np.zeros((1, _SOUND_RATE // FPS), np.int16), "s16", "mono")
                hum.sample_rate, hum.pts = _SOUND_RATE, number * _SOUND_RATE // FPS
                container.mux(sound.encode(hum))
                number += 1

    @contextmanager
    def serving(self):
        camera = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                camera.connections += 1
                self.send_response(503 if camera.state == "off" else 200)
                self.end_headers()
                with suppress(OSError, av.FFmpegError):
                    camera._play(_Sink(self.wfile))

        with serving_http(Handler) as self.address:
            try:
                yield self
            finally:
                self.state = "off"


class QuietCamera(Camera):
    """Nobody crosses it until `send` is called."""

    visitor = drawn.Walk(drawn.RED_BLUE, (-2, -1))

    def walk(self, _):
        return self.visitor

    def send(self, outfit, seconds):
        now = time.time() - self.began
        self.visitor = drawn.Walk(outfit, (now, now + seconds))


class _Sink:
    """A file that FFmpeg cannot seek in."""

    def __init__(self, file):
        self.write = file.write


@contextmanager
def webhooks():
    """Gives its address, and the bodies posted to it. A call to /hanging gets no answer."""
    calls, over = [], threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            if self.path == "/hanging":
                over.wait()
                return
            calls.append(body)
            self.send_response(204)
            self.end_headers()

    with serving_http(Handler) as address:
        try:
            yield address, calls
        finally:
            over.set()
