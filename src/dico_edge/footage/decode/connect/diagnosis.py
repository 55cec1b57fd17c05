"""Naming the cause of a failure that FFmpeg reports only as "401 Unauthorized" or "Input/output error"."""

import errno
import re
import socket
from contextlib import suppress
from urllib.parse import SplitResult, urlsplit

import av

from dico_edge.footage.decode.addresses import Address
from dico_edge.footage.decode.camera_faults import CameraFault, LoginRefused
from dico_edge.footage.decode.connect import connection
from dico_edge.footage.decode.tls import TLS_PORTS, TlsTrust

_PORTS = {"rtsp": 554, "rtmp": 1935, "http": 80, **TLS_PORTS}
_MOST_HEADER_BYTES = 16_384
_USB_FAULTS = {
    errno.ENOENT: ("there is no such device", "Its name under /dev/v4l/by-id stays the same after a restart."),
    errno.EACCES: ("this user may not open the device", "Add the user to the group video."),
    errno.EBUSY: ("another program is using the device", ""),
    errno.ENOTTY: ("the device is not a camera", ""),
}


def named_fault(error: av.FFmpegError | OSError, address: Address, trust: TlsTrust) -> CameraFault:
    plain = CameraFault(error.strerror or type(error).__name__)
    if not isinstance(address, str):
        return plain
    parts = urlsplit(address)
    if parts.scheme == "v4l2":
        return CameraFault(*_USB_FAULTS[error.errno]) if error.errno in _USB_FAULTS else plain
    if isinstance(error, av.HTTPUnauthorizedError):
        return _login_fault(parts, trust)
    if isinstance(error, av.HTTPForbiddenError):
        return LoginRefused(
            "it forbids this user (403)", "Check the user's rights, and that the account is not locked."
        )
    if isinstance(error, av.HTTPNotFoundError):
        return CameraFault("it has no stream at that path (404)")
    if isinstance(error, av.ExitError):
        return CameraFault(f"it gave no answer or no picture within {connection.OPEN_SECONDS:g} s")
    if isinstance(error, av.InvalidDataError):
        return CameraFault("what it sends is not video")
    if error.errno == errno.EPROTONOSUPPORT:
        return CameraFault("it refuses this transport (461)")
    if error.errno == errno.EIO and not _is_known(parts.hostname):
        return CameraFault("its host's name is not known")
    return plain


def _is_known(host: str | None) -> bool:
    try:
        return bool(socket.getaddrinfo(host, None))
    except OSError:
        return False


def _login_fault(parts: SplitResult, trust: TlsTrust) -> LoginRefused:
    if parts.password is None:
        cause = "it refused the login (401)" if parts.query else "it asks for a user and a password (401)"
        return LoginRefused(cause, "They usually go in the address, as user:password@ before the host.")
    digests = re.findall(r"(?im)^WWW-Authenticate:\s*Digest\b(.*)$", _challenge(parts, trust))
    # FFmpeg answers the last Digest challenge, and knows only MD5 (libavformat/httpauth.c).
    if digests and (found := re.search(r'(?i)\balgorithm="?(SHA[\w-]{1,16})', digests[-1])):
        cause = f"it asks for a Digest login with {found[1]}, and FFmpeg can answer only with MD5"
        return LoginRefused(cause, "Set the camera's digest algorithm to MD5 alone.")
    return LoginRefused("it refused the user or the password (401)", "Write a % in a password as %25.")


def _challenge(parts: SplitResult, trust: TlsTrust) -> str:
    """The headers with which the camera answers a request that has no login, and so counts as no failed one."""
    host, path = parts.netloc.rpartition("@")[2], parts.path or "/"
    if parts.scheme.startswith("rtsp"):
        request = f"DESCRIBE {parts.scheme}://{host}{path} RTSP/1.0\r\nCSeq: 1\r\nAccept: application/sdp\r\n\r\n"
    else:
        request = f"GET {path} HTTP/1.1\r\nHost: {host}\r\nConnection: close\r\n\r\n"
    place, answer = (parts.hostname, parts.port or _PORTS[parts.scheme]), b""
    with (
        suppress(OSError),
        socket.create_connection(place, connection.TIMEOUT_SECONDS) as tcp,
        trust.wrap(tcp, parts.hostname) if parts.scheme in TLS_PORTS else tcp as camera,
    ):
        camera.sendall(request.encode())
        while b"\r\n\r\n" not in answer and len(answer) < _MOST_HEADER_BYTES and (more := camera.recv(4096)):
            answer += more
    return answer.decode("latin-1")
