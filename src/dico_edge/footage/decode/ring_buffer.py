"""The ring buffer of a live camera's last frames, from which its sightings' clips are cut."""

import math
import threading
from collections import deque
from typing import NamedTuple

import av

from dico_edge.footage.decode.video import FrameConverter
from dico_edge.footage.frames import blanked, turned
from dico_edge.footage.settings import ScanSettings
from dico_edge.imaging.pictures import to_jpeg

BUFFER_FPS, BUFFER_SIDE_PIXELS = 6, 960  # Each frame costs a conversion and a JPEG, whether or not anybody is in it.
BUFFER_SECONDS = 45.0  # The longest live sighting, and the wait for it to end and be stored.
BUFFER_BYTES = 48 << 20  # Only frames that are nearly all noise reach it.
_JPEG_QUALITY = 85


class BufferedFrame(NamedTuple):
    time: float
    jpeg: bytes


class RingBuffer:
    """It holds JPEGs, rotated and masked as the scanner sees them. Any thread may add or read."""

    def __init__(self, settings: ScanSettings) -> None:
        self.settings, self._lock = settings, threading.Lock()
        self._adding = threading.Lock()  # A main stream and its sub-stream take turns to add, from two threads.
        self._frames: deque[BufferedFrame] = deque()
        self._bytes, self._slot = 0, -1
        self._aspect, self._convert = 1.0, FrameConverter(1.0, BUFFER_SIDE_PIXELS)

    def add(self, time: float, decoded: av.VideoFrame, pixel_aspect: float) -> None:
        with self._adding:
            self._add(time, decoded, pixel_aspect)

    def _add(self, time: float, decoded: av.VideoFrame, pixel_aspect: float) -> None:
        if (slot := math.floor((time + 0.002) * BUFFER_FPS)) <= self._slot:
            return
        self._slot = slot
        if pixel_aspect != self._aspect:
            self._aspect, self._convert = pixel_aspect, FrameConverter(pixel_aspect, BUFFER_SIDE_PIXELS)
        pixels = blanked(turned(self._convert(decoded), self.settings.rotate), self.settings.masks)
        frame = BufferedFrame(round(time, 3), to_jpeg(pixels, _JPEG_QUALITY))
        with self._lock:
            self._frames.append(frame)
            self._bytes += len(frame.jpeg)
            while self._bytes > BUFFER_BYTES or time - self._frames[0].time > BUFFER_SECONDS:
                self._bytes -= len(self._frames.popleft().jpeg)

    def between(self, start: float, end: float) -> list[BufferedFrame]:
        with self._lock:
            return [frame for frame in self._frames if start <= frame.time <= end]
