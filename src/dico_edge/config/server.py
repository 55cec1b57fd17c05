"""Who may reach the HTTP server and how, and which other sites it asks."""

import ipaddress
import re
import ssl
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from pathlib import Path

from dico_edge.base.errors import UsageError
from dico_edge.config.settings import SiteSettings
from dico_edge.federation.sites import (
    USUAL_TIMEOUT_SECONDS,
    SiteAddress,
    check_timeout,
    sites_named,
    token_from_environment,
)

SHORTEST_TOKEN = 16
SESSION_SECONDS = 12 * 3600.0  # A long shift.
Network = ipaddress.IPv4Network | ipaddress.IPv6Network


@dataclass(frozen=True)
class ServerOptions:
    token: str | None = field(default=None, repr=False)
    session_seconds: float = SESSION_SECONDS
    proxies: Sequence[Network] = ()  # Only from these is `user_header` believed.
    user_header: str | None = None
    tls_cert: Path | None = None
    tls_key: Path | None = None
    sites: Sequence[SiteAddress] = ()
    site_timeout: float = USUAL_TIMEOUT_SECONDS
    settings: SiteSettings | None = None  # For the site's file, whose masks and zones admins may draw.

    def __post_init__(self) -> None:
        if self.token is not None and (len(self.token) < SHORTEST_TOKEN or not self.token.isascii()):
            raise UsageError(f"The token must be at least {SHORTEST_TOKEN} ASCII characters. Try: openssl rand -hex 16")
        if bool(self.proxies) != bool(self.user_header):
            raise UsageError("--proxy and --user-header go together: the header is believed only from that address.")
        if self.user_header and not re.fullmatch("[A-Za-z0-9_-]+", self.user_header):
            raise UsageError("--user-header is a header's name, such as X-Forwarded-User.")
        if self.tls_key and not self.tls_cert:
            raise UsageError("--tls-key needs --tls-cert.")
        if self.tls_cert:
            _check_certificate(self.tls_cert, self.tls_key)
        check_timeout(self.site_timeout)


def _check_certificate(certificate: Path, key: Path | None) -> None:
    for path in filter(None, (certificate, key)):
        if not path.is_file():
            raise UsageError(f"There is no file at {path}.")
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(certificate, key, password="")
    except OSError as error:
        cause = f"{certificate} and {key or 'the key in it'} cannot be read as a certificate and its own key"
        raise UsageError(cause, "Both must be PEM, and the key must have no passphrase.") from error


def _network(written: str) -> Network:
    try:
        network = ipaddress.ip_network(written.strip(), strict=False)
    except ValueError as error:
        raise UsageError(f"--proxy takes an IP address or a network, such as 10.0.0.2, not {written!r}.") from error
    if not network.prefixlen:
        raise UsageError(f"--proxy {written} would let anybody name themselves. Give the proxy's own address.")
    return network


def _sites_in_file(settings: SiteSettings) -> list[SiteAddress]:
    file, sites = settings.file, []
    for name, keys in file.keys.sites.items():
        token = file.filled(keys.token, "sites", name, "token").strip() if keys.token else token_from_environment(name)
        with file.blaming("sites", name):
            sites.append(SiteAddress(name, keys.url.strip(), token, file.place(keys.tls_ca) if keys.tls_ca else None))
    return sites


def server_options(settings: SiteSettings, *, token: str | None) -> ServerOptions:
    """An argument wins over the file's [serve]."""
    serve, passed = settings.file.keys.serve, {name: value for name, value in settings.passed.items() if value}
    stated = {name: value for name, value in serve or () if value}
    stated |= {name: settings.file.place(stated[name]) for name in ("tls_cert", "tls_key") if name in stated}
    values = stated | passed
    proxies = [proxy] if isinstance(proxy := values.get("proxy", ()), str) else proxy
    sites = sites_named(passed.get("site", ()), _sites_in_file(settings))
    is_all_from_file = bool(serve) and passed.keys().isdisjoint(
        {"token", "proxy", "user_header", "tls_cert", "tls_key"}
    )
    with settings.file.blaming("serve") if is_all_from_file else nullcontext():
        return ServerOptions(
            token=token,
            session_seconds=values.get("session", SESSION_SECONDS),
            proxies=list(map(_network, proxies)),
            user_header=values.get("user_header"),
            tls_cert=Path(values["tls_cert"]) if "tls_cert" in values else None,
            tls_key=Path(values["tls_key"]) if "tls_key" in values else None,
            sites=sites,
            site_timeout=settings.passed.get("site_timeout", values.get("site_timeout", USUAL_TIMEOUT_SECONDS)),
            settings=settings,
        )
