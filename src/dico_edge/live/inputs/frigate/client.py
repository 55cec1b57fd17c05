"""The client of Frigate's HTTP API. It follows no redirect and uses no proxy, so a login goes to one address only."""

import json
import math
import ssl
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from email.message import Message
from email.utils import parsedate_to_datetime
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from typing import Any, TypeVar
from urllib.parse import quote, urlencode, urlsplit

from pydantic import BaseModel, PositiveInt, TypeAdapter, ValidationError

from dico_edge.base.errors import DicoError
from dico_edge.config.frigate import FrigateServer
from dico_edge.live.inputs.frigate.events import PERSON, FrigateEvent, event_in_row

T = TypeVar("T")
TIMEOUT_SECONDS = 5.0  # For Frigate to say anything. A stop of `watch` may wait this long.
LONGEST_ANSWER_SECONDS = 60.0
MOST_ANSWER_BYTES = 256 << 20  # A clip of a 4K camera is about a tenth of this.
EVENTS_PER_PAGE = 200
LOGIN_INTERVAL_SECONDS = 60.0  # After a refused login, since Frigate limits how often one may fail.


class FrigateAway(DicoError):
    """Frigate gave no usable answer. The text holds no secret."""


class FrigateLoginRefused(FrigateAway):
    """Frigate wants a login, or refused the one that it was given."""


class _Switch(BaseModel):
    enabled: bool = True
    required_zones: list[str] = []


class _DetectSize(BaseModel):
    width: PositiveInt
    height: PositiveInt


class _TrackedLabels(BaseModel):
    track: list[str] = [PERSON]


class FrigateCameraConfig(BaseModel):
    """What matters of one camera in `/api/config`."""

    enabled: bool = True
    detect: _DetectSize
    objects: _TrackedLabels = _TrackedLabels()
    snapshots: _Switch = _Switch()

    @property
    def fault(self) -> str | None:
        """Why its events cannot be relied on, if they cannot."""
        if not self.enabled:
            return "it is turned off in Frigate"
        if PERSON not in self.objects.track:
            return "Frigate does not track people on it"
        return None if self.snapshots.enabled else "snapshots are turned off for it in Frigate"


class _FrigateConfig(BaseModel):
    cameras: dict[str, FrigateCameraConfig]


class _CameraStats(BaseModel):
    camera_fps: float
    process_fps: float
    detection_enabled: bool = True


class _ServiceStats(BaseModel):
    uptime: float
    last_updated: float


class FrigateStats(BaseModel):
    """What matters of `/api/stats`, which Frigate measures every 15 s."""

    cameras: dict[str, _CameraStats]
    service: _ServiceStats

    @property
    def started(self) -> float:
        return self.service.last_updated - self.service.uptime

    def fault_of(self, camera: str) -> str | None:
        stats = self.cameras.get(camera)
        if stats is None or min(stats.camera_fps, stats.process_fps) <= 0:
            return "Frigate gets no frames from it"
        return None if stats.detection_enabled else "detection is turned off for it in Frigate"


def camera_fault(name: str, configs: Mapping[str, FrigateCameraConfig], stats: FrigateStats) -> str | None:
    """Why Frigate supplies no events of a camera just now, if it does not."""
    if name not in configs:
        return f"Frigate has no camera {name}. It has {', '.join(configs) or 'none'}"
    return configs[name].fault or stats.fault_of(name)


class _RecordingSegment(BaseModel):
    end_time: float


@dataclass(frozen=True)
class _HttpAnswer:
    status: int
    headers: Message
    body: bytes


class FrigateClient:
    """Any thread may call it. Each method raises `FrigateAway` unless Frigate answers sensibly."""

    def __init__(self, server: FrigateServer) -> None:
        self._server, self._address = server, urlsplit(server.url)
        self._token: str | None = None
        self._refused_at = -math.inf
        self._clock_offset = time.time() - time.monotonic()
        self._tls = ssl.create_default_context(cafile=server.trust.ca_file) if self._is_secure else None
        if self._tls and not server.trust.verify:
            self._tls.check_hostname, self._tls.verify_mode = False, ssl.CERT_NONE

    @property
    def _is_secure(self) -> bool:
        return self._address.scheme == "https"

    def now(self) -> float:
        """The time on Frigate's clock, which dates its events. Until Frigate has answered, it is this machine's."""
        return time.monotonic() + self._clock_offset

    def cameras(self) -> dict[str, FrigateCameraConfig]:
        return self._json(_FrigateConfig, "config").cameras

    def stats(self) -> FrigateStats:
        return self._json(FrigateStats, "stats")

    def events(self, cameras: Sequence[str], after: float = 0.0, *, in_view: bool = False) -> Iterator[FrigateEvent]:
        """The person events that began after a time. With `in_view`, only those that have not ended."""
        query = {"cameras": ",".join(cameras), "labels": PERSON, "sort": "date_asc", "include_thumbnails": 0}
        query |= {"limit": EVENTS_PER_PAGE} | ({"in_progress": 1} if in_view else {})
        while True:
            rows = self._json(list[dict[str, Any]], f"events?{urlencode(query | {'after': after})}")
            for row in rows:
                try:
                    if event := event_in_row(row):
                        yield event
                except ValidationError:
                    raise FrigateAway("Frigate's list of events is not in a form that this release knows") from None
            # People who came into view together share a start time, so the next page overlaps this one.
            if len(rows) < EVENTS_PER_PAGE or (following := float(rows[-1]["start_time"]) - 0.001) <= after:
                return
            after = following

    def clean_snapshot(self, event: str) -> bytes | None:
        """An event's best frame with nothing drawn on it, or None if Frigate has none. It is a PNG before 0.17."""
        return self._get(f"events/{event}/snapshot-clean.webp") or self._get(f"events/{event}/snapshot-clean.png")

    def latest_frame(self, camera: str) -> bytes | None:
        return self._get(f"{quote(camera, safe='')}/latest.jpg")

    def recorded_frame(self, camera: str, moment: float) -> bytes | None:
        return self._get(f"{quote(camera, safe='')}/recordings/{moment:.3f}/snapshot.jpg")

    def recorded_until(self, camera: str, start: float, end: float) -> float:
        """Where the recordings that overlap a period end, or 0 if there are none yet."""
        path = f"{quote(camera, safe='')}/recordings?after={start:.3f}&before={end:.3f}"
        return max((segment.end_time for segment in self._json(list[_RecordingSegment], path)), default=0.0)

    def recording(self, camera: str, start: int, end: int) -> bytes | None:
        """A period as MP4. Frigate cuts without encoding, so it begins at some key frame before `start`."""
        return self._get(f"{quote(camera, safe='')}/start/{start}/end/{end}/clip.mp4")

    def _json(self, shape: type[T], path: str) -> T:
        try:
            return TypeAdapter(shape).validate_json(self._get(path) or b"")
        except ValidationError:
            raise FrigateAway(f"the answer to /api/{path.partition('?')[0]} is not one of Frigate's") from None

    def _get(self, path: str) -> bytes | None:
        """None if Frigate says that it has no such thing."""
        answer = self._request("GET", path)
        if answer.status == 401 and self._server.username:  # There has been no login yet, or it has expired.
            self._log_in()
            answer = self._request("GET", path)
        if answer.status in (401, 403):
            cause = "does not allow this user that" if self._server.username else "wants a username and password"
            raise FrigateLoginRefused(f"Frigate {cause}")
        if answer.status not in (200, 400, 404):
            raise FrigateAway(f"Frigate answered with status {answer.status}")
        return answer.body if answer.status == 200 else None

    def _log_in(self) -> None:
        if time.monotonic() - self._refused_at > LOGIN_INTERVAL_SECONDS:
            login = {"user": self._server.username, "password": self._server.password}
            answer = self._request("POST", "login", json.dumps(login).encode())
            if answer.status == 200:  # The token comes as a cookie, whose name is the site's choice.
                self._token = answer.headers.get("Set-Cookie", "").partition(";")[0].partition("=")[2]
                return
            if answer.status != 401:
                raise FrigateAway(f"Frigate answered the login with status {answer.status}")
            self._refused_at = time.monotonic()
        raise FrigateLoginRefused("Frigate refused the username and password")

    def _connection(self) -> HTTPConnection:
        if self._is_secure:
            return HTTPSConnection(self._address.netloc, timeout=TIMEOUT_SECONDS, context=self._tls)
        return HTTPConnection(self._address.netloc, timeout=TIMEOUT_SECONDS)

    def _request(self, method: str, path: str, body: bytes | None = None) -> _HttpAnswer:
        headers = {"Content-Type": "application/json"} if body else {}
        if self._token and not body:
            headers["Authorization"] = f"Bearer {self._token}"
        deadline, data = time.monotonic() + LONGEST_ANSWER_SECONDS, bytearray()
        try:
            with closing(self._connection()) as connection:
                connection.request(method, f"{self._address.path.rstrip('/')}/api/{path}", body, headers)
                response = connection.getresponse()
                if path == "stats" and response.status == 200:
                    self._follow_clock(response.headers.get("Date"))
                while chunk := response.read1(1 << 20):
                    data += chunk
                    if len(data) > MOST_ANSWER_BYTES or time.monotonic() > deadline:
                        raise FrigateAway("Frigate's answer is too long")
                if response.length:
                    raise FrigateAway("Frigate's answer was cut short")
        except ssl.SSLCertVerificationError as error:
            raise FrigateAway(f"Frigate's TLS certificate is not trusted: {error.verify_message}") from None
        except (OSError, HTTPException, ValueError) as error:
            cause = getattr(error, "strerror", None) or type(error).__name__
            raise FrigateAway(f"Frigate cannot be reached ({cause})") from None
        return _HttpAnswer(response.status, response.headers, bytes(data))

    def _follow_clock(self, date: str | None) -> None:
        """The header gives whole seconds, so `now` is up to a second behind Frigate's clock, and never ahead."""
        with suppress(TypeError, ValueError):
            self._clock_offset = parsedate_to_datetime(date or "").timestamp() - time.monotonic()
