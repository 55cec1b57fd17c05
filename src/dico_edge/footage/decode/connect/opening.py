"""Opening a camera by its address, with the FFmpeg options that each kind needs."""

import errno
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import partial
from urllib.parse import urlsplit

import av
from av.container import InputContainer

from dico_edge.footage import pyav_compat
from dico_edge.footage.decode.addresses import Address, GstPipeline, usb_device
from dico_edge.footage.decode.connect import connection
from dico_edge.footage.decode.connect.connection import CameraConnection
from dico_edge.footage.decode.connect.diagnosis import named_fault
from dico_edge.footage.decode.connect.gstreamer import running_pipeline
from dico_edge.footage.decode.hardware import accelerator
from dico_edge.footage.decode.tls import TLS_PORTS, TlsTrust

# What each kind of address may make FFmpeg open. None may reach a local file.
_PROTOCOLS = {
    "rtsp": "rtsp,rtsps,rtp,udp,tcp,tls,http,https,crypto",
    "rtmp": "rtmp,rtmps,tcp,tls",
    "http": "rtp,tcp,tls,http,https,crypto",
}
# To guess a frame rate, which is never used, FFmpeg would hold back the first 20 frames. In FLV it would also wait for
# 90 s for sound that a camera declares and never sends.
_QUICK_START = {"fpsprobesize": "0", "analyzeduration": "5000000"}
_UDP_BUFFER_BYTES = 4 << 20  # A keyframe comes all at once. The system may allow less: see net.core.rmem_max.


@dataclass(frozen=True)
class CameraLink:
    """How to reach one stream of a camera.

    Args:
        address: As `check_address` returns it, or a pipeline.
        trust: Which certificates to accept.
        rtsp_transport: "tcp" or "udp". By default TCP, and UDP if the camera refuses that.
        hardware: An FFmpeg device to decode on.
        most_fps: The most frames a second that are of use. Only a pipeline can leave out the rest at the source.
    """

    address: Address = field(repr=False)
    trust: TlsTrust = field(default_factory=TlsTrust)
    rtsp_transport: str | None = None
    hardware: str | None = None
    most_fps: int | None = None


@contextmanager
def connected(link: CameraLink) -> Iterator[CameraConnection]:
    """Make one attempt to connect. A failure of FFmpeg's, then or inside the block, is raised as a `CameraFault`."""
    try:
        with ExitStack() as stack:
            yield _connect(link, stack)
    except (av.FFmpegError, OSError) as error:
        raise named_fault(error, link.address, link.trust) from None  # FFmpeg's text repeats the password.


def _connect(link: CameraLink, stack: ExitStack) -> CameraConnection:
    address, began, reopen = link.address, time.monotonic(), None
    if isinstance(address, GstPipeline):
        return CameraConnection(stack.enter_context(running_pipeline(address, link.most_fps)), "gstreamer", 0.0)
    scheme = urlsplit(address).scheme
    if scheme == "v4l2":
        device, options = usb_device(address)
        return CameraConnection(stack.enter_context(_open(device, options, link.hardware, "v4l2")), "usb", 0.0)
    transport = scheme.removesuffix("s")
    options = {"protocol_whitelist": _PROTOCOLS[transport]}
    if scheme in TLS_PORTS:
        options |= link.trust.ffmpeg_options(link.trust.check(address, connection.TIMEOUT_SECONDS))
    if transport == "rtsp":
        container, transport = _open_rtsp(address, options, link)
    else:
        container = _open(address, options, link.hardware)
        reopen = partial(_open, address, options, None) if transport == "http" else None
    return CameraConnection(stack.enter_context(container), transport, time.monotonic() - began, reopen)


def _open_rtsp(address: str, options: dict[str, str], link: CameraLink) -> tuple[InputContainer, str]:
    is_encrypted = address.startswith("rtsps")  # Over UDP the pictures would travel outside TLS.
    if link.rtsp_transport != "udp" or is_encrypted:
        try:
            return _open(address, options | {"rtsp_transport": "tcp"}, link.hardware), "tcp"
        except av.FFmpegError as error:
            # The first is FFmpeg's error for status 461. The second is for a camera that answers TCP with UDP.
            refuses_tcp = error.errno == errno.EPROTONOSUPPORT or isinstance(error, av.InvalidDataError)
            if link.rtsp_transport or is_encrypted or not refuses_tcp:
                raise
    options = options | {"rtsp_transport": "udp", "buffer_size": str(_UDP_BUFFER_BYTES)}
    return _open(address, options, link.hardware), "udp"


def _open(name: str, options: dict[str, str], hardware: str | None, container: str | None = None) -> InputContainer:
    return av.open(
        name,
        "r",
        format=container,
        container_options=_QUICK_START | options,
        timeout=(connection.OPEN_SECONDS, connection.TIMEOUT_SECONDS),
        hwaccel=accelerator(hardware),
        **pyav_compat.TOLERANT_TAGS,
    )
