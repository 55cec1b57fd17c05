"""A live camera's last frames, from which its sightings' clips are made."""

import math
import threading
from collections import deque
from typing import NamedTuple

import av

from dico_edge.footage.frames import blanked, turned
from dico_edge.footage.settings import ScanSettings
from dico_edge.footage.video import Converter
from dico_edge.imaging.pictures import to_jpeg

REEL_FPS, REEL_SIDE = 6, 960  # Each frame costs a conversion and a JPEG, whether or not anybody is in it.
REEL_SECONDS = 45.0  # The longest live sighting, and the wait for it to end and be stored.
REEL_BYTES = 48 << 20  # Only frames that are nearly all noise reach it.
_QUALITY = 85


class Shot(NamedTuple):
    time: float
    jpeg: bytes


class Reel:
    """Upright and masked, as the scanner sees them. One thread adds, and another reads."""

    def __init__(self, settings: ScanSettings) -> None:
        self._settings, self._lock = settings, threading.Lock()
        self._shots: deque[Shot] = deque()
        self._bytes, self._slot = 0, -1
        self._aspect, self._convert = 1.0, Converter(1.0, REEL_SIDE)

    def add(self, time: float, decoded: av.VideoFrame, pixel_aspect: float) -> None:
        if (slot := math.floor((time + 0.002) * REEL_FPS)) <= self._slot:
            return
        self._slot = slot
        if pixel_aspect != self._aspect:
            self._aspect, self._convert = pixel_aspect, Converter(pixel_aspect, REEL_SIDE)
        pixels = blanked(turned(self._convert(decoded), self._settings.rotate), self._settings.masks)
        shot = Shot(round(time, 3), to_jpeg(pixels, _QUALITY))
        with self._lock:
            self._shots.append(shot)
            self._bytes += len(shot.jpeg)
            while self._bytes > REEL_BYTES or time - self._shots[0].time > REEL_SECONDS:
                self._bytes -= len(self._shots.popleft().jpeg)

    def between(self, start: float, end: float) -> list[Shot]:
        with self._lock:
            return [shot for shot in self._shots if start <= shot.time <= end]
