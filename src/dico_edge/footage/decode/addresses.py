"""Cameras' addresses: checking them, encoding their passwords, and showing them with no password."""

import re
from dataclasses import dataclass, field
from ipaddress import IPv4Address
from urllib.parse import parse_qsl, quote, urlsplit

from dico_edge.base.errors import UsageError

SCHEMES = ("rtsp", "rtsps", "rtmp", "rtmps", "http", "https", "v4l2")
RTSP_TRANSPORTS = ("tcp", "udp")
USB_OPTIONS = ("video_size", "framerate", "input_format")  # As FFmpeg's v4l2 device names them.
_USB_DEVICE = re.compile(r"/dev/(video\d+|v4l/[^?]+)(\?.*)?")
_HOST = re.compile(r"(?P<name>[\w-]+(\.[\w-]+)*\.?|\[[0-9a-fA-F:.]+(%[\w.-]+)?\])(:(?P<port>[0-9]*))?")
_ENCODE = "In a password, write / as %2F, ? as %3F and @ as %40, or give it as a ${SECRET} in a site's file."


@dataclass(frozen=True)
class GstPipeline:
    """A GStreamer pipeline that ends in raw video, as the arguments of `gst-launch-1.0`.

    A pipeline can read and write files, so it has a type of its own: no address, whoever gave it, is ever run as one.
    """

    words: tuple[str, ...] = field(repr=False)

    def __post_init__(self) -> None:
        elements = [element.split() for element in re.split(r"(?<!\S)!(?!\S)", " ".join(self.words))]
        if not (all(elements) and re.fullmatch(r"\w[\w-]*", self.words[0])):
            raise UsageError("A pipeline is elements with ! between them, like videotestsrc is-live=true ! videoflip.")
        if elements[-1][0].endswith("sink"):
            raise UsageError("Leave the sink out of the pipeline, so that it ends in raw video.")


Address = str | GstPipeline


def is_stream(text: str) -> bool:
    return "://" in text or bool(_USB_DEVICE.fullmatch(text))


def redacted(address: Address) -> str:
    """An address with no user, password or query. Some cameras take the password in the path, so that goes too."""
    if isinstance(address, GstPipeline):
        return f"gstreamer://{address.words[0]}"
    if _USB_DEVICE.fullmatch(address):
        address = f"v4l2://{address}"
    scheme, _, rest = address.partition("://")
    host, _, path = rest.rpartition("@")[2].partition("/")
    path, _, query = path.partition("?")
    if "@" in rest and "?" in rest.rpartition("@")[0].partition("/")[2]:
        host, path, query = rest.partition("/")[0].rpartition("@")[2], "", ""  # The @ was inside the query.
        host = host if re.fullmatch(r"[\w.\[\]-]+(:\d+)?", host) else "camera"
    path = re.sub(r"(?i)(user|pass|pwd|token|auth|key)\w*[=:].*", "", path)
    channel = re.search(r"(?i)(?:^|&)(channel=\d+)(?:&|$)", query)
    return f"{scheme}://{host.partition('?')[0]}/{path}" + (f"?{channel[1]}" if channel else "")


def camera_name(address: Address) -> str:
    """A name from the address, for a camera that was given none."""
    parts = urlsplit(redacted(address))
    return (parts.netloc + parts.path).strip("/") + (parts.query and f"?{parts.query}")


def check_address(address: str) -> str:
    """Refuse what cannot be a camera's address, and return the address as FFmpeg must be given it.

    Characters of a password that have a meaning in an address, such as # and @, are percent-encoded. FFmpeg would
    otherwise take the user for the host, and send the rest of the password there in clear.
    """
    if _USB_DEVICE.fullmatch(address):
        address = f"v4l2://{address}"
    scheme, separator, rest = address.partition("://")
    if not separator:
        raise UsageError("That is not a stream's address, which begins like rtsp:// or https://.")
    if (scheme := scheme.lower()) not in SCHEMES:
        raise UsageError(f"{redacted(address)} is not an RTSP, RTMP or HTTP stream, or a USB camera.")
    if re.search(r"[\x00-\x1f\x7f]", rest):
        raise UsageError("The address holds a line break or another control character.")
    if scheme == "v4l2":
        usb_device(address)
        return f"{scheme}://{rest}"
    login, host, path = _split(rest)
    _check_host(host)
    if scheme.startswith("http"):  # A camera has no use for a fragment, so a # in the query is part of a value.
        path = re.sub(r"\?.*", lambda query: query[0].replace("#", "%23"), path)
    login = quote(login, safe="%:!$&'()*+,;=", errors="surrogateescape")
    return f"{scheme}://{login and f'{login}@'}{host}{'/' if path.startswith('?') and '@' in path else ''}{path}"


def _split_from(rest: str, start: int) -> tuple[str, str, str]:
    """The login, host and path, where the path begins at the first / or ? from `start` on."""
    end = start + len(re.split(r"[/?]", rest[start:])[0])
    login, _, host = rest[:end].rpartition("@")
    return login, host, rest[end:]


def _split(rest: str) -> tuple[str, str, str]:
    """Split what follows :// into the login, host and path, even if a password holds a plain / or ?."""
    login, host, path = usual = _split_from(rest, 0)
    if "@" not in path or ":" not in f"{login}{host}":
        return usual
    if not (found := _HOST.fullmatch(host)):
        return _split_from(rest, rest.index("@", len(rest) - len(path)))
    is_plainly_a_host = re.fullmatch(r"localhost|\[.*\]|\d+(\.\d+){3}", found["name"]) or ("." in host and not login)
    if is_plainly_a_host or "=" in path.partition("@")[0]:
        return usual
    raise UsageError("The address has an @ after a / or a ?, so it is unclear where its password ends", _ENCODE)


def _check_host(host: str) -> None:
    """No error repeats the host, which in a mistyped address may be part of the password."""
    if not host or host.startswith(":"):
        raise UsageError("The address names no host. Write it like rtsp://192.168.1.64/stream1.")
    if not (found := _HOST.fullmatch(host)):
        raise UsageError("The address's host or port is malformed. Write it like rtsp://user:password@host:554/path.")
    if found["port"] and not 0 < int(found["port"][:9]) <= 65535:
        raise UsageError("The address's port must be from 1 to 65535.")
    try:
        urlsplit(f"//{host}")
        found["name"].encode("idna")
        if re.fullmatch(r"\d+(\.\d+){3}", found["name"]):
            IPv4Address(".".join(str(int(part)) for part in found["name"].split(".")))
    except ValueError as error:
        raise UsageError("The address's host is neither a name nor an IP address.") from error


def usb_device(address: str) -> tuple[str, dict[str, str]]:
    """The device's path and FFmpeg's options, from an address like v4l2:///dev/video0?video_size=1280x720."""
    device, _, query = address.partition("://")[2].partition("?")
    if not device.startswith("/dev/"):
        raise UsageError("A USB camera's address is its device, like /dev/video0.")
    options = dict(parse_qsl(query, keep_blank_values=True))
    if not all(name in USB_OPTIONS and value for name, value in options.items()):
        raise UsageError(f"After the ?, a USB camera takes {', '.join(USB_OPTIONS)}, as in ?video_size=1280x720.")
    return device, options
