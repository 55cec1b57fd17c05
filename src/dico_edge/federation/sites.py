"""Naming another site's server, and checking that its token can travel there safely."""

import os
import re
import ssl
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from urllib.parse import urlsplit

from dico_edge.base.addresses import is_loopback
from dico_edge.base.errors import UsageError
from dico_edge.base.text import folded, tidied
from dico_edge.gallery.camera_limit import LOCAL_SITE

MOST_SITES, LONGEST_NAME = 200, 60
# How long a search waits for the slowest site. The page gives up on its own server after 30 s.
USUAL_TIMEOUT_SECONDS, LONGEST_TIMEOUT_SECONDS = 10.0, 600.0
NamedSites = str | Sequence[str] | Mapping[str, str]


@dataclass(frozen=True)
class SiteAddress:
    name: str
    url: str
    token: str | None = field(default=None, repr=False)
    tls_ca: Path | None = None

    def __post_init__(self) -> None:
        if not re.fullmatch(rf"\w[\w .-]{{,{LONGEST_NAME - 1}}}", self.name) or folded(self.name) == LOCAL_SITE:
            cause = f"A site's name is up to {LONGEST_NAME} letters, digits, spaces, dots and hyphens, and not 'local'."
            raise UsageError(cause)
        try:
            parts = urlsplit(self.url)
            is_sound = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            is_sound = False
        if not is_sound or not self.url.isprintable() or re.search("[@?# ]", self.url):  # It may hold a password.
            raise UsageError(f"The address of {self.name} must be like https://host:8000, with no login or query.")
        if parts.scheme == "http" and not is_loopback(parts.hostname):
            cause = f"The address of {self.name} must begin with https, since its token may not travel in clear"
            raise UsageError(cause, "Give that site's server a certificate, or reach it through a tunnel on loopback.")
        if self.token is not None and not (self.token.isascii() and self.token.isprintable()):
            raise UsageError(f"The token of {self.name} must be one line of plain ASCII.")
        if self.tls_ca:
            trusting(self.tls_ca)


@cache
def trusting(authorities: Path | None) -> ssl.SSLContext:
    """With None, the system's authorities, or those of SSL_CERT_FILE. Loading them is slow, so it is done once."""
    try:
        return ssl.create_default_context(cafile=authorities)
    except OSError as error:
        raise UsageError(f"{authorities} cannot be read as a PEM file of certificates: {error.strerror}.") from error


def token_variable(site: str) -> str:
    return "DICO_EDGE_TOKEN_" + re.sub(r"\W", "_", site.upper())


def token_from_environment(site: str) -> str | None:
    return os.environ.get(token_variable(site), "").strip() or None


def sites_named(given: NamedSites, others: Sequence[SiteAddress] = ()) -> list[SiteAddress]:
    """From NAME=URL or a mapping. One takes the place of any of `others` that has its name."""
    pairs = list(given.items()) if isinstance(given, Mapping) else []
    for each in [given] if isinstance(given, str) else () if isinstance(given, Mapping) else given:
        name, equals, url = each.partition("=")
        if not equals or "://" in name:
            raise UsageError("Write a site as NAME=URL, such as north=https://north.example.org:8000.")
        pairs.append((name, url))
    sites = [SiteAddress(tidied(name), url.strip(), token_from_environment(tidied(name))) for name, url in pairs]
    sites += [each for each in others if all(folded(each.name) != folded(site.name) for site in sites[: len(pairs)])]
    variables = [token_variable(site.name) for site in sites]
    if twice := [site.name for site in sites if variables.count(token_variable(site.name)) > 1]:
        raise UsageError(f"The sites {' and '.join(map(repr, twice))} have names that are too much alike.")
    if len(sites) > MOST_SITES:
        raise UsageError(f"One server can ask up to {MOST_SITES} sites.")
    return sites


def check_timeout(seconds: float) -> None:
    if not 0 < seconds <= LONGEST_TIMEOUT_SECONDS:
        raise UsageError(f"The time to wait for a site is over 0, and at most {LONGEST_TIMEOUT_SECONDS:g} seconds.")
