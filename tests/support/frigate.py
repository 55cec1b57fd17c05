"""An imitation of Frigate's HTTP API and MQTT messages, written from its source at 0.16, 0.17 and 0.18.

Its cameras show drawn walks, whose times are Unix times on its own clock.
"""

import io
import json
import math
import re
import time
from contextlib import contextmanager
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler
from urllib.parse import parse_qsl, urlsplit

import av
import numpy as np
from PIL import Image

from tests.support import drawn
from tests.support.cameras import serving_http

WIDTH, HEIGHT, FPS = 320, 240, 5


@dataclass
class Event:
    id: str
    camera: str
    walk: drawn.Walk
    label: str = "person"
    has_ended: bool = True
    has_snapshot: bool = True  # What Frigate says.
    snapshot_is_gone: bool = False  # What is on its disk.

    @property
    def best(self):
        return sum(self.walk.times) / 2

    def steps(self):
        times = np.linspace(self.walk.times[0], self.walk.times[-1] if self.has_ended else self.best, 5).tolist()
        return [[[float(self.walk.box(at)[[0, 2]].mean()), float(self.walk.box(at)[3])], at] for at in times]

    def facts(self):
        return {
            "id": self.id, "camera": self.camera, "label": self.label, "sub_label": "Known Face",
            "start_time": self.walk.times[0], "end_time": self.walk.times[-1] if self.has_ended else None,
            "has_snapshot": self.has_snapshot, "has_clip": True,
        }  # fmt: skip

    def row(self, version):
        left, top, right, bottom = self.walk.box(self.best).tolist()
        data = {"box": [left, top, right - left, bottom - top], "type": "object", "path_data": self.steps()}
        data |= {"snapshot_frame_time": self.best} if version >= 18 else {}
        return self.facts() | {"false_positive": None, "box": None, "zones": [], "data": data}

    def message(self):
        def pixels(at):
            return (self.walk.box(at) * [WIDTH, HEIGHT, WIDTH, HEIGHT]).round().astype(int).tolist()

        now = self.steps()[-1][1]
        state = self.facts() | {"frame_time": now, "box": pixels(now), "false_positive": False}
        state |= {"snapshot": {"frame_time": self.best, "box": pixels(self.best)}, "path_data": self.steps()}
        return json.dumps({"type": "end" if self.has_ended else "new", "before": state, "after": state})


class Frigate:
    """Set `is_away` for nginx's 502, `skip` to move its clock on, and `records` to False for no recordings."""

    def __init__(self, cameras=("gate",), version=18, login=None):
        self.version, self.login, self.token = version, login, "first-token"
        self.events, self.requests, self.url = {}, [], None
        self.is_away, self.records, self.skip = False, True, 0.0
        self.started = self.now() - 1000
        self.fps = dict.fromkeys(cameras, 5.0)
        detect = {"width": WIDTH, "height": HEIGHT}
        self.config = {
            name: {"detect": detect, "objects": {"track": ["person"]}, "snapshots": {"enabled": True}}
            for name in cameras
        }

    def now(self):
        return time.time() + self.skip

    def add(self, outfit, camera="gate", seconds=2.0, places=(0.15, 0.85), **options):
        """Somebody walks by. The clock is moved on by the length of the walk, so that nobody need wait for it."""
        start = self.now() + 0.5
        event = Event(
            f"{start:.6f}-{len(self.events):06}", camera, drawn.Walk(outfit, (start, start + seconds), places)
        )
        vars(event).update(options)
        self.events[event.id] = event
        self.skip += seconds + 1
        return event

    def frame(self, camera, at):
        return drawn.scene([each.walk for each in list(self.events.values()) if each.camera == camera], at)

    def _picture(self, camera, at, kind):
        Image.fromarray(self.frame(camera, at)).save(file := io.BytesIO(), kind, quality=90)
        return file.getvalue()

    def _clip(self, camera, start, end):
        """Like a cut with no encoding, it begins early, at a key frame."""
        file, first = io.BytesIO(), start - 1.6
        with av.open(file, "w", "mp4", container_options={"movflags": "frag_keyframe+empty_moov"}) as container:
            options = {"preset": "ultrafast", "threads": "1"}
            stream = container.add_stream("libx264", rate=FPS, options=options, width=WIDTH, height=HEIGHT)
            for number in range(round((end - first) * FPS)):
                pixels = self.frame(camera, first + number / FPS)
                container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, "rgb24")))
            container.mux(stream.encode())
        return file.getvalue()

    def _list(self, query):
        rows = [
            each.row(self.version)
            for each in list(self.events.values())
            if each.camera in query["cameras"].split(",")
            and each.label in query["labels"].split(",")
            and each.walk.times[0] > float(query.get("after", 0))
            and not (query.get("in_progress") == "1" and each.has_ended)
        ]
        rows.sort(key=lambda row: row["start_time"], reverse=query.get("sort") != "date_asc")
        return rows[: int(query.get("limit", 100))]

    def _stats(self):
        cameras = {name: {"camera_fps": fps, "process_fps": fps} for name, fps in self.fps.items()}
        now = int(self.now())
        return {"cameras": cameras, "service": {"uptime": now - int(self.started), "last_updated": now}}

    def answer(self, path, query):
        """Bytes, something for JSON, or None for 404."""
        if path in ("config", "stats", "events"):
            return (
                {"cameras": self.config}
                if path == "config"
                else self._stats()
                if path == "stats"
                else self._list(query)
            )
        kind = "png" if self.version < 17 else "webp"
        if (found := re.fullmatch(rf"events/(.+)/snapshot-clean\.{kind}", path)) and found[1] in self.events:
            event = self.events[found[1]]
            is_there = event.has_snapshot and not event.snapshot_is_gone
            return self._picture(event.camera, event.best, kind) if is_there else None
        if found := re.fullmatch(r"(\w+)/latest\.jpg", path):
            return self._picture(found[1], self.now(), "jpeg")
        if re.fullmatch(r"\w+/recordings", path):
            end = min(math.ceil(float(query["before"]) / 10) * 10, math.floor(self.now()))
            return [{"start_time": end - 10, "end_time": end}] if self.records else []
        if self.records and (found := re.fullmatch(r"(\w+)/recordings/([\d.]+)/snapshot\.jpg", path)):
            return self._picture(found[1], float(found[2]), "jpeg")
        if self.records and (found := re.fullmatch(r"(\w+)/start/(\d+)/end/(\d+)/clip\.mp4", path)):
            return self._clip(found[1], int(found[2]), int(found[3]))
        return None

    @contextmanager
    def serving(self):
        frigate = self

        class Handler(BaseHTTPRequestHandler):
            def date_time_string(self, _=None):
                return super().date_time_string(frigate.now())

            def reply(self, status, body=b"", cookie=None):
                self.send_response(status)
                self.send_header("Content-Length", str(len(body)))
                if cookie:
                    self.send_header("Set-Cookie", f"frigate_token={cookie}; HttpOnly; Path=/")
                self.end_headers()
                self.wfile.write(body)

            def do_POST(self):
                sent = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                frigate.requests.append(self.path)
                is_right = (self.path, sent["user"], sent["password"]) == ("/api/login", *frigate.login)
                self.reply(200 if is_right else 401, cookie=is_right and frigate.token)

            def do_GET(self):
                frigate.requests.append(self.path)
                if frigate.is_away:
                    return self.reply(502)
                if frigate.login and self.headers["Authorization"] != f"Bearer {frigate.token}":
                    return self.reply(401)
                parts = urlsplit(self.path)
                found = frigate.answer(parts.path.removeprefix("/api/"), dict(parse_qsl(parts.query)))
                self.reply(
                    404 if found is None else 200, found if isinstance(found, bytes) else json.dumps(found).encode()
                )

        with serving_http(Handler) as self.url:
            yield self
