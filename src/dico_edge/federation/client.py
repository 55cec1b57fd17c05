"""Asking other sites' servers over HTTP, each within a time limit, and naming what went wrong with any of them."""

import io
import json
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass, replace
from functools import cache
from typing import IO, Any, TypeVar
from urllib.parse import quote

import httpx
from pydantic import TypeAdapter

from dico_edge.base.errors import DicoError
from dico_edge.base.text import one_line
from dico_edge.federation import protocol
from dico_edge.federation.sites import SiteAddress, trusting
from dico_edge.gallery.camera_limit import CameraLimit
from dico_edge.gallery.operator.audit import Actor
from dico_edge.gallery.records import Pictures
from dico_edge.searching.results import SearchResult, SiteState

T = TypeVar("T")
MOST_ANSWER_BYTES = 200_000_000  # In memory. An export goes to a file, and has no limit.
CUTTING_SECONDS = 120.0  # A site may take this long over a clip.
NO_SUCH_THING = 404
_IDLE_SECONDS = 3.0  # A connection is dropped before its server would drop it, which is after 5 s.
_LONGEST_CAUSE = 300


class SiteFault(DicoError):
    """A site gave no answer that can be used. `status` is that of its refusal, if it understood and refused."""

    def __init__(self, site: str, state: SiteState, why: str, status: int | None = None) -> None:
        self.site, self.state, self.why, self.status = site, state, why.removesuffix("."), status
        super().__init__(f"The site {site} {self.why}.")


def too_slow(site: str) -> SiteFault:
    return SiteFault(site, "slow", "gave no answer in time")


@cache
def _reader(kind: Any) -> TypeAdapter:
    return TypeAdapter(kind)


def with_site(value: Any, site: str) -> Any:
    """Some JSON, with the site beside every camera that it names."""
    if isinstance(value, list):
        return [with_site(each, site) for each in value] if value and isinstance(value[0], dict) else value
    if not isinstance(value, dict):
        return value
    return {name: with_site(each, site) for name, each in value.items()} | ({"site": site} if "camera" in value else {})


def _cause_in(body: bytes) -> str:
    try:
        return one_line(json.loads(body)["detail"])[:_LONGEST_CAUSE]
    except (ValueError, KeyError, TypeError):
        return ""


@dataclass(frozen=True)
class RemoteSite:
    """One site, as one user may ask it."""

    name: str
    http: httpx.Client
    headers: Mapping[str, str]
    seconds: float

    def within(self, seconds: float) -> "RemoteSite":
        return replace(self, seconds=max(seconds, 0.001))

    def send(self, method: str, path: str, *, into: IO[bytes], **options: Any) -> httpx.Response:
        """`path` follows /api/. The answer's body is written to `into`, and a failure's is raised."""
        deadline, headers = time.monotonic() + self.seconds, {**options.pop("headers", {}), **self.headers}
        try:
            with self.http.stream(method, f"api/{path}", headers=headers, timeout=self.seconds, **options) as answer:
                body = into if answer.is_success else io.BytesIO()
                for chunk in answer.iter_bytes():
                    body.write(chunk)
                    if time.monotonic() > deadline:
                        raise too_slow(self.name)
                    if isinstance(body, io.BytesIO) and body.tell() > MOST_ANSWER_BYTES:
                        raise SiteFault(self.name, "refused", "gave an answer that is too large")
        except httpx.TimeoutException:
            raise too_slow(self.name) from None
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            is_untrusted = "CERTIFICATE_VERIFY_FAILED" in str(error)
            why = "has a certificate that is not trusted" if is_untrusted else "cannot be reached"
            raise SiteFault(self.name, "away", why) from None
        self._check(answer, body.getvalue() if isinstance(body, io.BytesIO) and not answer.is_success else b"")
        return answer

    def _check(self, answer: httpx.Response, failure: bytes) -> None:
        name, status = self.name, answer.status_code
        if 300 <= status < 400:
            raise SiteFault(name, "refused", "answers with a redirect, which is never followed")
        if status == 401:
            raise SiteFault(name, "refused", "does not accept this server's token for it")
        if status >= 500:
            raise SiteFault(name, "away", f"failed: {_cause_in(failure) or f'status {status}'}")
        if answer.headers.get(protocol.UNDERSTOOD) != protocol.VERSION:
            raise SiteFault(name, "refused", "is not a dico-edge server, or is an older one")
        if status >= 400:
            raise SiteFault(name, "refused", f"refused: {_cause_in(failure) or f'status {status}'}", status)

    def fetch(self, path: str, **options: Any) -> bytes:
        self.send("GET", path, into=(body := io.BytesIO()), **options)
        return body.getvalue()

    def _read(self, kind: Any, method: str, path: str, options: Mapping[str, Any]) -> tuple[Any, Any]:
        """An answer's JSON, with the site beside each camera, and the same as a `kind`."""
        self.send(method, path, into=(body := io.BytesIO()), **options)
        try:
            found = with_site(json.loads(body.getvalue()), self.name)
            return found, _reader(kind).validate_python(found)
        except (ValueError, RecursionError):
            raise SiteFault(self.name, "refused", "gave an answer that cannot be read") from None

    def ask(self, kind: type[T], method: str, path: str, **options: Any) -> T:
        """An answer in JSON, which must have the shape of `kind`: a TypedDict, or a list of them."""
        return self._read(kind, method, path, options)[0]

    def search(self, query: Mapping[str, Any], pictures: Mapping[str, list[str]]) -> SearchResult:
        result: SearchResult = self._read(SearchResult, "POST", "site/search", {"params": query, "json": pictures})[1]
        ids = [*(hit.id for hit in result.hits), *(each for person in result.people or () for each in person.sightings)]
        if not all(map(str.isalnum, ids)):  # They go into addresses and files' names.
            raise SiteFault(self.name, "refused", "gave an answer that cannot be read")
        return result

    def pictures(self, sighting: str) -> Pictures:
        crop, frame = (self.fetch(f"sightings/{sighting}/{kind}.jpg") for kind in ("crop", "frame"))
        return Pictures(frame=frame, crops=[crop])

    def clip_or_frame(self, sighting: str) -> tuple[str, bytes]:
        """After the suffix of its file's name."""
        try:
            return "mp4", self.within(CUTTING_SECONDS).fetch(f"sightings/{sighting}/clip.mp4")
        except SiteFault as fault:
            if fault.status != NO_SUCH_THING:
                raise
        return "jpg", self.fetch(f"sightings/{sighting}/frame.jpg")

    def tell(self, method: str, path: str, **options: Any) -> None:
        self.send(method, path, into=io.BytesIO(), **options)

    def survey(self, ids: Sequence[str] = (), *, crops: bool = False) -> protocol.Survey:
        return self.ask(protocol.Survey, "POST", "site/survey", json={"ids": list(ids), "crops": crops})


def ask_all(sites: Iterable[RemoteSite], work: Callable[[RemoteSite], T]) -> Callable[[], dict[str, T | SiteFault]]:
    """Start some work for every site at once. The function that this returns waits for it, but never past its time."""
    sites, began = list(sites), time.monotonic()
    pool = ThreadPoolExecutor(len(sites) or 1, thread_name_prefix="site")
    futures = {site.name: pool.submit(work, site) for site in sites}
    pool.shutdown(wait=False)

    def outcomes() -> dict[str, T | SiteFault]:
        longest = max((site.seconds for site in sites), default=0)
        done = wait(futures.values(), max(0, began + longest - time.monotonic())).done
        found: dict[str, T | SiteFault] = {}
        for name, future in futures.items():
            error = future.exception() if future in done else too_slow(name)
            found[name] = error if isinstance(error, SiteFault) else future.result()
        return found

    return outcomes


def answers_in(outcomes: Mapping[str, T | SiteFault]) -> dict[str, T]:
    return {site: each for site, each in outcomes.items() if not isinstance(each, SiteFault)}


def faults_in(outcomes: Mapping[str, object]) -> list[SiteFault]:
    return [each for each in outcomes.values() if isinstance(each, SiteFault)]


def ask_each(sites: Iterable[RemoteSite], work: Callable[[RemoteSite], T]) -> dict[str, T]:
    """For work that every site must do. All are tried before a fault is raised."""
    outcomes = ask_all(sites, work)()
    if faults := faults_in(outcomes):
        raise faults[0]
    return answers_in(outcomes)


class SiteConnections:
    """The connections to other sites, which all of a server's users share."""

    def __init__(self, sites: Sequence[SiteAddress], seconds: float) -> None:
        self.names, self._seconds = [site.name for site in sites], seconds
        self._clients = {
            # No redirect is followed and no proxy is read from the environment, so a token goes only to its own site.
            site.name: httpx.Client(
                base_url=site.url,
                headers={"Authorization": f"Bearer {site.token}"} if site.token else {},
                verify=trusting(site.tls_ca),
                follow_redirects=False,
                trust_env=False,
                limits=httpx.Limits(keepalive_expiry=_IDLE_SECONDS),
            )
            for site in sites
        }

    def open_to(self, actor: Actor, limit: CameraLimit) -> dict[str, RemoteSite]:
        """The sites at which a user may see any camera, by name. Each applies the limit itself."""
        case = actor.context.get("case")
        told = {protocol.ON_BEHALF_OF: actor, protocol.REASON: actor.context.get("reason") or (case and f"case {case}")}
        found = {}
        for name, client in self._clients.items():
            cameras = limit.cameras_at(name)
            values = told | {protocol.CAMERAS: cameras and json.dumps(sorted(cameras))}
            if cameras is None or cameras:
                headers = {header: quote(value, errors="replace") for header, value in values.items() if value}
                found[name] = RemoteSite(name, client, headers, self._seconds)
        return found

    def close(self) -> None:
        for client in self._clients.values():
            client.close()
