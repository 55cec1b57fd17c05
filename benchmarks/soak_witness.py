"""What the soak checks. It sees the gallery through the server, as a user would."""

import random
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import Any, NamedTuple

import httpx

import dico_edge
from benchmarks.soak_site import RECORDER, RETENTION_SECONDS, Site
from tests.support.cameras import WALK_EVERY
from tests.support.waiting import until

SLACK_SECONDS = 1.0  # Times are given to the second.
LONGEST_ANSWER_SECONDS = 10.0
_NULL_PACKET = b"\x47\x1f\xff\x10" + bytes(184)


class Span(NamedTuple):
    camera: str
    begins: float
    ends: float


def _moment(text: str) -> float:
    return datetime.fromisoformat(text).timestamp()


class Witness:
    def __init__(self, site: Site) -> None:
        self._site, self._client = site, httpx.Client(base_url=site.address, trust_env=False, timeout=60)
        self.sighted: set[Span] = set()
        self.in_gaps: set[Span] = set()
        self.erased: list[str] = []
        self.failures: list[str] = []
        self.requests, self.slowest = 0, 0.0
        self._seen: dict[str, dict[str, Any]] = {}
        self._erased_files: set[str] = set()
        self._erasable: list[str] = []

    @contextmanager
    def looking(self) -> Iterator["Witness"]:
        with self._client:
            yield self

    def _get(self, path: str, status: int = 200, **query: Any) -> Any:
        began = time.monotonic()
        answer = self._client.get(f"/api/{path}", params=query)
        taken = time.monotonic() - began
        self.requests, self.slowest = self.requests + 1, max(self.slowest, taken)
        if answer.status_code != status or taken > LONGEST_ANSWER_SECONDS:
            self.failures.append(f"{path} gave {answer.status_code} in {taken:.1f} s: {answer.content[:200]!r}")
        return answer.json() if answer.status_code == status else None

    def wait_for_cameras(self) -> None:
        def covered() -> set[str]:
            return {each["camera"] for each in self._get("status")["coverage"]["cameras"] if each["seconds"]}

        until(lambda: covered() >= self._site.cameras.keys())

    def walks(self, since: float, until: float) -> list[Span]:
        walks = [
            Span(RECORDER, each.began + each.walk.times[0], each.began + each.walk.times[1])
            for each in self._site.recordings
        ]
        for name, camera in self._site.cameras.items():
            for number in range(
                max(0, int((since - camera.began) / WALK_EVERY)), int((until - camera.began) / WALK_EVERY) + 1
            ):
                walks.append(Span(name, *(camera.began + moment for moment in camera.walk(number).times)))
        return [walk for walk in walks if since <= walk.begins and walk.ends <= until]

    def unexplained(self, since: float, until: float) -> list[Span]:
        last = self._site.recordings[-1]
        vanished = last.began if last.fate == "vanishes" else float("inf")  # No later file has made it a gap yet.
        walks = [walk for walk in self.walks(since, until) if walk.camera != RECORDER or walk.begins < vanished]
        return [walk for walk in walks if walk not in self.sighted and walk not in self.in_gaps]

    def _overlaps(self, walk: Span, spans: list[Span]) -> bool:
        """By the clock that `watch` had then. A recorder has its own."""
        steps, errors = self._site.steps, [0.0]
        if walk.camera != RECORDER:
            errors = [error for at, error in steps if walk.begins - 1 <= at <= walk.ends + 1]
            errors.append([error for at, error in steps if at < walk.begins - 1][-1])
        return any(
            span.camera == walk.camera and span.begins < walk.ends + error and walk.begins + error < span.ends
            for span in spans
            for error in errors
        )

    def look(self) -> None:
        erased, erased_files, asked = list(self.erased), set(self._erased_files), time.time()
        if not (answer := self._get("search", q="red", top=10_000)):
            return
        sightings = []
        for hit in answer["hits"]:
            begins = _moment(hit["time"])
            if hit["id"] in erased or hit["source"] in erased_files:
                self.failures.append(f"The erased sighting {hit['id']} was served.")
            if begins + SLACK_SECONDS < asked - RETENTION_SECONDS:
                self.failures.append(f"The expired sighting {hit['id']} was served.")
            sightings.append(Span(hit["camera"], begins, begins + hit["end"] - hit["start"] + SLACK_SECONDS))
            self._seen[hit["id"]] = hit
        for sighting in [*erased[-3:], *self._expired(asked)[-3:]]:
            self._get(f"sightings/{sighting}/crop.jpg", 404)
        self._judge(sightings, [gap for gap in answer["coverage"]["gaps"] if gap["since"] and gap["cause"] != "erased"])
        self._erasable = [hit["id"] for hit in answer["hits"] if _moment(hit["time"]) > asked - RETENTION_SECONDS / 2]
        self._erase_and_grow(answer["hits"])

    def _judge(self, sightings: list[Span], listed: list[dict[str, Any]]) -> None:
        gaps = [Span(gap["camera"], _moment(gap["since"]), _moment(gap["until"]) + SLACK_SECONDS) for gap in listed]
        vanished = {each.began + each.walk.times[0] for each in self._site.recordings if each.fate == "vanishes"}
        for walk in self.walks(time.time() - RETENTION_SECONDS, time.time()):
            if self._overlaps(walk, sightings):
                self.sighted.add(walk)
            elif self._overlaps(walk, gaps) and (walk.camera != RECORDER or walk.begins in vanished):
                self.in_gaps.add(walk)  # A file that is there must be read, however late.

    def _expired(self, now: float) -> list[str]:
        cutoff = now - RETENTION_SECONDS - SLACK_SECONDS
        return [sighting for sighting, hit in self._seen.items() if _moment(hit["time"]) < cutoff]

    def count_expired(self) -> int:
        return len(self._expired(time.time()))

    def erase_one(self, choices: random.Random) -> None:
        growing = {str(each.path) for each in self._site.recordings if each.fate == "grows"}
        ids = [each for each in self._erasable if each not in self.erased and self._seen[each]["source"] not in growing]
        if ids:
            dico_edge.forget(self._site.gallery, ids=(sighting := choices.choice(ids)))
            self.erased.append(sighting)

    def _erase_and_grow(self, hits: list[dict[str, Any]]) -> None:
        for each in self._site.recordings:
            ids = [hit["id"] for hit in hits if hit["source"] == str(each.path)]
            if each.fate == "grows" and ids and each.path.exists() and str(each.path) not in self._erased_files:
                dico_edge.forget(self._site.gallery, source=each.path)
                self.erased += ids
                self._erased_files.add(str(each.path))
                with each.path.open("ab") as file:
                    file.write(_NULL_PACKET * 10)
