"""A clip that is played as any number of live cameras, on loopback, without being decoded."""

import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from fractions import Fraction
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from pathlib import Path
from secrets import token_urlsafe
from typing import Any

import av

from dico_edge.base.errors import DicoError
from dico_edge.footage.decode.media_type import open_media
from dico_edge.footage.decode.video import CONTAINERS, Video
from dico_edge.indexing.file_scan import FAULTS, cause_of

_GOLDEN_RATIO = 0.618  # Its multiples spread any number of cameras evenly over the clip.
_TICK = Fraction(1, 90_000)


class LoopedClip:
    """Each camera begins at another of the clip's keyframes, so that they are not all busy at once."""

    def __init__(self, path: Path) -> None:
        self._path = path
        try:
            if not isinstance(video := open_media(path, None), Video):
                raise DicoError(f"{path} is a still picture", "Give a video from one of the cameras.")
            with closing(video):
                self.rate, self.size = video.rate, next(video.samples(1)).size
            with self._opened() as stream:
                self._keyframes = [number for number, packet in enumerate(_packets(stream)) if packet.is_keyframe]
        except FAULTS as error:
            raise DicoError(f"{path} cannot be played: {cause_of(error)}.") from error

    @contextmanager
    def _opened(self) -> Iterator[Any]:
        with self._path.open("rb") as file, av.open(file, "r", options={"format_whitelist": CONTAINERS}) as container:
            yield container.streams.video[0]

    def _play(self, camera: int, out: Any) -> None:
        """Write the clip again and again, in real time, until the reader goes away."""
        starts = self._keyframes or [0]
        first, numbers = starts[int(camera * _GOLDEN_RATIO % 1 * len(starts))], count()
        began = time.monotonic()
        with av.open(out, "w", format="nut", options={"flush_packets": "1"}) as output:
            with self._opened() as stream:
                copy = output.add_stream_from_template(stream, opaque=True)
            while True:
                with self._opened() as stream:
                    for place, packet in enumerate(_packets(stream)):
                        if place >= first:
                            seconds = next(numbers) / self.rate
                            time.sleep(max(0.0, began + seconds - time.monotonic()))
                            _restamp(packet, seconds)
                            packet.stream = copy
                            output.mux(packet)
                first = starts[0]

    @contextmanager
    def serving(self) -> Iterator[str]:
        """Yields an address. Each number that is added to it is another camera."""
        play, secret = self._play, f"/{token_urlsafe()}/"  # So that no other user of the machine sees the clip.

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self) -> None:
                if not (self.path.startswith(secret) and (camera := self.path.removeprefix(secret)).isdecimal()):
                    return self.send_error(404)
                self.send_response(200)
                self.end_headers()
                with suppress(OSError, av.FFmpegError):
                    play(int(camera), self.wfile)

            def log_message(self, *_: object) -> None:
                pass

        class Server(ThreadingHTTPServer):
            request_queue_size = 256  # All the cameras connect at once.

        with Server(("127.0.0.1", 0), Handler) as server:
            threading.Thread(target=server.serve_forever, name="looped-clip", daemon=True).start()
            try:
                yield f"http://127.0.0.1:{server.server_port}{secret}"
            finally:
                server.shutdown()


def _packets(stream: Any) -> Iterator[av.Packet]:
    return (packet for packet in stream.container.demux(stream) if packet.size)


def _restamp(packet: av.Packet, seconds: float) -> None:
    """Give a packet this time of decoding, and keep the delay until it is shown."""
    delay = 0 if packet.pts is None or packet.dts is None else max(0, packet.pts - packet.dts) * packet.time_base
    packet.time_base, packet.duration = _TICK, 0
    packet.dts, packet.pts = round(seconds / _TICK), round((seconds + delay) / _TICK)
