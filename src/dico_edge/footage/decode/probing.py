"""Trying a camera once: what it sends, or why it sends nothing."""

import time
from dataclasses import dataclass, field

import av
import numpy as np

from dico_edge.footage.decode.addresses import Address, check_address
from dico_edge.footage.decode.camera_faults import CameraFault
from dico_edge.footage.decode.connect.opening import CameraLink, connected
from dico_edge.footage.decode.connect.reconnecting import NO_WHOLE_PICTURE, STALL_SECONDS
from dico_edge.footage.decode.tls import TlsTrust
from dico_edge.footage.decode.video import FrameConverter

MEASURE_SECONDS = 1.5  # Of the stream, over which its frame rate is measured.
_SNAPSHOT_FPS = 5.0  # A snapshot address is asked no more often than this.


@dataclass(frozen=True)
class ProbeResult:
    width: int  # Upright and in square pixels, before any `rotate` of the site's.
    height: int
    codec: str
    fps: float | None  # As measured. None if the stream ended too soon to tell.
    transport: str  # "tcp", "udp", "http", "snapshot", "rtmp", "usb" or "gstreamer".
    picture: np.ndarray = field(repr=False)  # RGB at full size, neither rotated nor masked.


def probe(address: Address, trust: TlsTrust | None = None, rtsp_transport: str | None = None) -> ProbeResult:
    """Connect once, as `watch` would, and read for about two seconds. Several threads may probe at once.

    Raises:
        UsageError: The address cannot be a camera's.
        CameraFault: The camera gave no picture. If it is a `LoginRefused`, do not try again soon.
    """
    checked = check_address(address) if isinstance(address, str) else address
    times: list[float] = []
    frame: av.VideoFrame | None = None
    with connected(CameraLink(checked, trust or TlsTrust(), rtsp_transport)) as camera:
        deadline = time.monotonic() + STALL_SECONDS
        for dated in camera.packets(time.monotonic, _SNAPSHOT_FPS):
            if frame is None:
                frame = next((decoded for _, decoded in camera.decoder.decode(dated)), None)
            if dated.time is not None:
                times.append(dated.time)
            if frame is not None and times and max(times) - times[0] >= MEASURE_SECONDS:
                break
            if dated.received > deadline:
                raise CameraFault(NO_WHOLE_PICTURE)
    if frame is None:
        raise CameraFault("the stream ended before its first whole picture")
    picture, seconds = FrameConverter(camera.decoder.pixel_aspect)(frame), max(times) - min(times)
    fps = round((len(times) - 1) / seconds, 1) if seconds >= MEASURE_SECONDS / 2 else None
    return ProbeResult(picture.shape[1], len(picture), camera.codec_name, fps, camera.transport, picture)
