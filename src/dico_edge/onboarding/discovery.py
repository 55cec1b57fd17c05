"""Finding the ONVIF cameras on this machine's networks, by WS-Discovery.

The WSDiscovery package writes and reads the messages. The sockets are ours, since its own loop does not say who sent
an answer, and reads too slowly for a site with many cameras.
"""

import logging
import select
import socket
import time
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote

from dico_edge.base.errors import UsageError
from dico_edge.base.text import one_line
from dico_edge.onboarding.plan import CameraAddress, literal

log = logging.getLogger(__name__)
MULTICAST_GROUP = ("239.255.255.250", 3702)
PROBES, PROBE_SECONDS = 3, 1.0  # The question is repeated, since UDP may lose it. Cameras answer within half a second.
MOST_DEVICES = 1024
_SCOPE = "onvif://www.onvif.org/"


@dataclass(frozen=True)
class DiscoveredCamera:
    """A device that answered `--discover`. Any device can claim any name, so only `address` is certain.

    Args:
        address: Its ONVIF service, on the host that the answer came from. A password would go here and nowhere else.
        name: What it calls itself. It may be empty.
        model: What it says that it is. It may be empty.
    """

    address: str
    name: str
    model: str


def discover() -> list[DiscoveredCamera]:
    """Ask on every IPv4 interface, and list those who answer. Nothing is sent to any of them."""
    import ifaddr
    from wsdiscovery import QName
    from wsdiscovery.actions import constructProbe
    from wsdiscovery.message import createSOAPMessage

    probe = constructProbe([QName("http://www.onvif.org/ver10/network/wsdl", "NetworkVideoTransmitter", "dn")], None)
    question = createSOAPMessage(probe).encode()
    found: dict[str, DiscoveredCamera] = {}
    own_addresses = {str(each.ip) for adapter in ifaddr.get_adapters() for each in adapter.ips if each.is_IPv4}
    with ExitStack() as stack:
        sockets = [stack.enter_context(socket.socket(type=socket.SOCK_DGRAM)) for _ in own_addresses]
        for _ in range(PROBES):
            for each, own in zip(sockets, own_addresses, strict=True):
                with suppress(OSError):  # The interface is down, or has no multicast.
                    each.setsockopt(socket.IPPROTO_IP, socket.IP_MULTICAST_IF, socket.inet_aton(own))
                    each.sendto(question, MULTICAST_GROUP)
            deadline = time.monotonic() + PROBE_SECONDS
            while (left := deadline - time.monotonic()) > 0 and len(found) < MOST_DEVICES:
                for each in select.select(sockets, [], [], left)[0]:
                    answer, (sender, _port) = each.recvfrom(65_535)
                    found |= {camera.address: camera for camera in cameras_in(answer, sender)}
    return sorted(found.values(), key=lambda camera: socket.inet_aton(CameraAddress(camera.address).host))


def cameras_in(answer: bytes, sender: str) -> list[DiscoveredCamera]:
    """Read one answer. An address in it that names another host is moved to the sender's."""
    from wsdiscovery.message import parseSOAPMessage

    try:
        matches = parseSOAPMessage(answer, sender).getProbeResolveMatches()
        return [camera for match in matches if (camera := _camera(match, sender))]
    except (AttributeError, IndexError, TypeError, ValueError):  # The parser raises these for whatever is missing.
        log.debug("%s gave an answer that is not WS-Discovery's.", sender)
        return []


def _camera(match: Any, sender: str) -> DiscoveredCamera | None:
    services = []
    for offered in match.getXAddrs() or ():
        with suppress(UsageError):
            if offered.startswith(("http://", "https://")) and offered.isascii():
                services.append(CameraAddress.parse(literal(offered)))
    scopes = [each.getValue() for each in match.getScopes() or ()]
    if not services or not any("onvif" in each for each in (*scopes, *map(str, match.getTypes() or ()))):
        return None  # Printers and computers answer too.

    def scope(name: str) -> str:
        values = [each.removeprefix(f"{_SCOPE}{name}/") for each in scopes if each.startswith(f"{_SCOPE}{name}/")]
        return one_line(unquote(values[0]))[:60] if values else ""

    service = min(services, key=lambda each: (each.host != sender, each.url))
    return DiscoveredCamera(service.on_host(sender).url, scope("name"), scope("hardware"))
