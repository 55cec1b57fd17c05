"""A drawn RTSP camera on loopback, with the habits of real ones. It needs no other program.

Each path is a stream of the same scene, whose walks are timed from `began`.
"""

import hashlib
import re
import socket
import socketserver
import struct
import threading
import time
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from fractions import Fraction
from itertools import count

import av

from tests.support import drawn

FPS = 10
_SDP = "v=0\r\no=- 0 0 IN IP4 127.0.0.1\r\ns=drawn\r\nt=0 0\r\nm=video 0 RTP/AVP 96\r\na=rtpmap:96 H264/90000\r\n"
_MOST_PAYLOAD_BYTES = 1200


@dataclass
class RtspCamera:
    walks: list = field(default_factory=list)
    sizes: dict = field(default_factory=lambda: {"main": (240, 320)})  # The height and width of each path's stream.
    delays: dict = field(default_factory=dict)  # By path, how old each picture is when it is sent.
    transports: tuple = ("tcp", "udp")
    password: str | None = None  # Of the user "admin".
    digests: tuple = ("MD5",)  # The algorithms that it offers, in order.
    first_frame_seconds: float = 0.0
    began: float = field(default_factory=time.time)
    requests: list = field(default_factory=list)  # The text of each.
    is_over: bool = False

    def address(self, path="main", login=""):
        return f"rtsp://{login and f'{login}@'}127.0.0.1:{self.port}/{path}"

    @contextmanager
    def serving(self):
        with socketserver.ThreadingTCPServer(("127.0.0.1", 0), lambda client, *_: self._talk(client)) as server:
            server.daemon_threads, self.port = True, server.server_address[1]
            threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
            try:
                yield self
            finally:
                self.is_over = True
                server.shutdown()

    def _talk(self, client):
        with suppress(OSError), client.makefile("rb") as incoming, ExitStack() as stack:
            while request := b"".join(iter(lambda: incoming.readline().lstrip(b"\r\n"), b"")).decode("latin-1"):
                self.requests.append(request)
                method, path = request.split()[0], request.split()[1].split("/")[3]
                status, headers, body = "200 OK", [re.search(r"CSeq: \d+", request)[0], "Session: 7"], ""
                if not self._admits(method, request):
                    status = "401 Unauthorized"
                    headers += [f'WWW-Authenticate: Digest realm="r", nonce="n", algorithm={it}' for it in self.digests]
                elif path not in self.sizes:
                    status = "404 Not Found"
                elif method == "DESCRIBE":
                    body = _SDP
                elif method == "SETUP" and ("tcp" if "/TCP" in request else "udp") not in self.transports:
                    status = "461 Unsupported Transport"
                elif method == "SETUP":
                    send, transport = _sender(client, request, stack)
                    headers.append(f"Transport: {transport}")
                lines = [f"RTSP/1.0 {status}", *headers, f"Content-Length: {len(body)}", "", body]
                client.sendall("\r\n".join(lines).encode())
                if method == "PLAY" and status == "200 OK":
                    threading.Thread(target=self._play, args=(path, send), daemon=True).start()

    def _admits(self, method, request):
        def md5(*parts):
            return hashlib.md5(":".join(parts).encode()).hexdigest()

        given = dict(re.findall(r'(\w+)="(.*?)"', request))
        expected = md5(md5("admin", "r", self.password or ""), "n", md5(method, given.get("uri", "")))
        return self.password is None or given.get("response") == expected

    def _play(self, path, send):
        time.sleep(self.first_frame_seconds)
        encoder, sequence = av.CodecContext.create("libx264", "w"), count()
        encoder.height, encoder.width = self.sizes[path]
        encoder.pix_fmt, encoder.time_base = "yuv420p", Fraction(1, FPS)
        encoder.options = {"preset": "ultrafast", "tune": "zerolatency", "g": str(FPS), "threads": "1"}
        with suppress(OSError):
            for number in count(int((time.time() - self.began - self.delays.get(path, 0)) * FPS) + 1):
                time.sleep(max(0.0, self.began + number / FPS + self.delays.get(path, 0) - time.time()))
                if self.is_over or path not in self.sizes:
                    return
                frame = av.VideoFrame.from_ndarray(drawn.scene(self.walks, number / FPS, self.sizes[path]), "rgb24")
                frame.pts = number
                payloads = [each for packet in encoder.encode(frame) for each in _payloads(bytes(packet))]
                for at, payload in enumerate(payloads, start=1):
                    kind = 96 | 0x80 * (at == len(payloads))
                    stamp = (10**6 + number * 90_000 // FPS) % 2**32
                    send(struct.pack("!BBHII", 0x80, kind, next(sequence) % 2**16, stamp, 1) + payload)


def _sender(client, request, stack):
    """A function that sends one RTP packet as the request asks, and the transport to answer with."""
    if "/TCP" in request:
        return lambda data: client.sendall(
            struct.pack("!cBH", b"$", 0, len(data)) + data
        ), "RTP/AVP/TCP;interleaved=0-1"
    ports = re.search(r"client_port=(\d+)-\d+", request)
    udp = stack.enter_context(socket.socket(type=socket.SOCK_DGRAM))
    udp.bind(("127.0.0.1", 0))
    return lambda data: udp.sendto(data, ("127.0.0.1", int(ports[1]))), f"RTP/AVP;unicast;{ports[0]}"


def _payloads(annex_b):
    """Each unit whole, or in fragments as RFC 6184 has them."""
    for unit in (each.rstrip(b"\0") for each in annex_b.split(b"\0\0\1")[1:]):
        if len(unit) <= _MOST_PAYLOAD_BYTES:
            yield unit
            continue
        for start in range(1, len(unit), _MOST_PAYLOAD_BYTES):
            flags = 0x80 * (start == 1) | 0x40 * (start + _MOST_PAYLOAD_BYTES >= len(unit))
            yield bytes([unit[0] & 0xE0 | 28, flags | unit[0] & 0x1F]) + unit[start : start + _MOST_PAYLOAD_BYTES]
