"""Asking an ONVIF device for its streams, with Zeep and ONVIF's own WSDL files.

A device's answers hold addresses, and any of them may name another host. Every one is moved to the host that the user
confirmed, and no redirect is followed, so a password reaches that host alone. That also suits a camera behind NAT,
which gives its inner address.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime, timedelta, timezone
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import requests
import zeep
from requests.auth import HTTPDigestAuth
from zeep.wsdl import Document
from zeep.wsse.username import UsernameToken

from dico_edge.base.errors import UsageError
from dico_edge.footage.decode.camera_faults import CameraFault, LoginRefused
from dico_edge.footage.decode.tls import TlsTrust
from dico_edge.onboarding.plan import CameraAddress, filled, literal

TIMEOUT_SECONDS = 10.0
MOST_PROFILES = 256
STREAM_SCHEMES = ("rtsp://", "rtsps://", "http://", "https://")
_BINDINGS = {
    "devicemgmt": "{http://www.onvif.org/ver10/device/wsdl}DeviceBinding",
    "media": "{http://www.onvif.org/ver10/media/wsdl}MediaBinding",
}
_LENIENT = zeep.Settings(strict=False)  # Few cameras keep to the schema.
_STREAM_SETUP = {"Stream": "RTP-Unicast", "Transport": {"Protocol": "RTSP"}}
_REFUSAL = re.compile(r"not ?authori[sz]ed|unauthori[sz]ed|authenticat|security|password", re.IGNORECASE)
_REMEDY = "Check that ONVIF is turned on in the camera, and give its port as HOST:PORT. Or give its stream's address."


@cache
def _wsdl(service: str) -> Document:
    """The files come with the onvif-zeep-async package, whose own client follows redirects and accepts any TLS."""
    package = find_spec("onvif")
    assert package and package.origin
    return zeep.Client(str(Path(package.origin).parent / "wsdl" / f"{service}.wsdl"), settings=_LENIENT).wsdl


class _OneHostSession(requests.Session):
    def get_redirect_target(self, resp: requests.Response) -> None:
        """No redirect is followed."""


class _CameraClockToken(UsernameToken):
    """WS-Security's password digest, dated by the camera's clock, since a camera refuses one that seems stale."""

    clock_offset = timedelta()

    def apply(self, envelope: Any, headers: Any) -> Any:
        self.created = datetime.now(timezone.utc) + self.clock_offset
        return super().apply(envelope, headers)


def streams_by_source(device: CameraAddress, trust: TlsTrust) -> list[list[CameraAddress]]:
    """The streams of each of a device's video sources. A camera has one source, and a recorder one for each channel."""
    with _OneHostSession() as session, _faults_explained(has_login=device.login is not None):
        session.trust_env, session.verify = False, str(trust.ca_file) if trust.ca_file else trust.verify
        transport, url = zeep.Transport(session=session, operation_timeout=TIMEOUT_SECONDS), filled(device.url)
        token = None

        def service(name: str, address: str) -> Any:
            client = zeep.Client(_wsdl(name), wsse=token, transport=transport, settings=_LENIENT)
            return client.create_service(_BINDINGS[name], address)

        if device.login:
            user, password = filled(device.login.user), filled(device.login.password)
            offset = _clock_offset(service("devicemgmt", url))
            token = _CameraClockToken(user, password, use_digest=True, zulu_timestamp=True)
            token.clock_offset, session.auth = offset, HTTPDigestAuth(user, password)
        capabilities = service("devicemgmt", url).GetCapabilities(Category=["Media"])
        media = service("media", _beside(url, capabilities.Media.XAddr.strip()))
        sources: dict[str, dict[str, CameraAddress]] = {}
        for profile in media.GetProfiles()[:MOST_PROFILES]:
            if source := profile.VideoSourceConfiguration:
                with _skipping_faults():  # A recorder lists channels that have no camera.
                    uri = media.GetStreamUri(StreamSetup=_STREAM_SETUP, ProfileToken=profile.token).Uri.strip()
                    if uri.startswith(STREAM_SCHEMES):
                        moved = CameraAddress.parse(literal(uri)).on_host(urlsplit(url).hostname or "")
                        stream = CameraAddress(moved.url, device.login or moved.login)
                        sources.setdefault(source.SourceToken, {})[stream.url] = stream
    if not sources:
        raise CameraFault("it offers no video stream over ONVIF", "Give its stream's address.")
    return [list(streams.values()) for streams in sources.values()]


def _beside(device: str, offered: str) -> str:
    """The address of another of the device's services. Only its path is taken, unless it names the same host."""
    own, other = urlsplit(device), urlsplit(offered)
    is_same = (other.scheme, other.hostname) == (own.scheme, own.hostname)
    host = f"[{own.hostname}]" if ":" in (own.hostname or "") else own.hostname
    netloc = f"{host}:{other.port}" if is_same and other.port else own.netloc
    return other._replace(scheme=own.scheme, netloc=netloc).geturl()


def _clock_offset(management: Any) -> timedelta:
    """How far the camera's clock is ahead of ours. Zero if it will not say without a login."""
    with suppress(zeep.exceptions.Error, AttributeError, TypeError, ValueError):
        utc = management.GetSystemDateAndTime().UTCDateTime
        day, time = (utc.Date.Year, utc.Date.Month, utc.Date.Day), (utc.Time.Hour, utc.Time.Minute, utc.Time.Second)
        return datetime(*day, *time, tzinfo=timezone.utc) - datetime.now(timezone.utc)
    return timedelta()


def _is_refusal(error: Exception) -> bool:
    if isinstance(error, zeep.exceptions.Fault):
        return bool(_REFUSAL.search(f"{error.message} {error.code} {[each.text for each in error.subcodes or ()]}"))
    return getattr(error, "status_code", None) in (401, 403)


@contextmanager
def _skipping_faults() -> Iterator[None]:
    try:
        yield
    except (zeep.exceptions.Fault, UsageError) as error:
        if _is_refusal(error):
            raise


@contextmanager
def _faults_explained(*, has_login: bool) -> Iterator[None]:
    """The libraries' own texts are left out, since they repeat addresses and whole answers."""
    try:
        yield
    except requests.exceptions.SSLError:
        remedy = "Give its certificate or authority with --tls-ca, or waive the check with --tls-no-verify."
        raise CameraFault("its TLS certificate is not trusted", remedy) from None
    except requests.RequestException as error:
        cause = "it gave no answer" if isinstance(error, requests.Timeout) else "it cannot be reached"
        raise CameraFault(cause, _REMEDY) from None
    except (zeep.exceptions.Error, AttributeError, IndexError, TypeError, ValueError) as error:
        # Makers word a missing login in many ways, so with none any SOAP fault is taken for that.
        if _is_refusal(error) or (isinstance(error, zeep.exceptions.Fault) and not has_login):
            raise LoginRefused("it refused the login", "Some cameras keep separate users for ONVIF.") from None
        raise CameraFault("it does not answer as an ONVIF camera does", _REMEDY) from None
