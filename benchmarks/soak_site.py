"""The soak's cameras, recorder, webhooks and programs."""

import re
import subprocess
import sys
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import psutil

import dico_edge
from dico_edge.base.files import write_json
from dico_edge.gallery.store import Gallery
from dico_edge.runtime.bundle import Bundle
from tests.support import drawn, faulty
from tests.support.cameras import Camera, webhooks
from tests.support.needs import FORMAT_1, ROOT
from tests.support.waiting import until

FILE_SECONDS, FILES_KEPT, RETENTION_SECONDS = 6, 15, 150
RECORDER = "yard"


@dataclass(frozen=True)
class Recording:
    path: Path
    began: int  # A Unix time.
    fate: str | None

    @property
    def walk(self) -> drawn.Walk:
        outfit = drawn.TEST_OUTFITS[self.began // FILE_SECONDS % len(drawn.TEST_OUTFITS)]
        return drawn.Walk(outfit, (1, 4), (0.15 + self.began % 101 / 1000, 0.85 - self.began % 97 / 1000))


class Site:
    def __init__(self, folder: Path) -> None:
        self.gallery, self._folder, self._orders = folder / "gallery", folder / "recorder", folder / "orders.json"
        self.cameras = {"gate": Camera(), "door": Camera()}
        self.processes: dict[str, subprocess.Popen[str]] = {}
        self.logs: dict[str, deque[str]] = {}
        self.recordings: list[Recording] = []
        self.next_files: deque[str] = deque()  # The fates of the recorder's next files.
        self.steps = [(0.0, 0.0)]  # When the clock of `watch` was set, and how far out it then was.
        self.address, self.calls = "", []
        self._ordering = threading.Lock()

    @property
    def clock(self) -> float:
        return self.steps[-1][1]

    def set_clock(self, ahead: float) -> None:
        self.steps.append((time.time(), ahead))
        self._order()

    def _order(self) -> None:
        with self._ordering:
            unreadable = [each.path.name for each in self.recordings[-FILES_KEPT:] if each.fate == "unreadable"]
            write_json(self._orders, {"clock": self.clock, "unreadable": unreadable})

    def _start(self, name: str, module: list[object], *arguments: object) -> None:
        command = [sys.executable, "-m", *module, name, *arguments, "--gallery", self.gallery, "--precision", "fp32"]
        process = subprocess.Popen(list(map(str, command)), cwd=ROOT, stderr=subprocess.PIPE, text=True)
        self.processes[name], self.logs[name] = process, deque(maxlen=40)
        threading.Thread(target=self._listen, args=(name,), daemon=True).start()

    def _listen(self, name: str) -> None:
        for line in self.processes[name].stderr:
            self.logs[name].append(line)
            if opened := re.match(r"Open (http://127\.0\.0\.1:\d+)", line):
                self.address = opened[1]

    @contextmanager
    def running(self) -> Iterator["Site"]:
        with Gallery.for_indexing(self.gallery, Bundle(FORMAT_1 / "bundle")):
            dico_edge.retention(self.gallery, f"{RETENTION_SECONDS}s")
        self._order()
        self._record(int(time.time()) - RETENTION_SECONDS + 25, "expires")  # So that a short run sees that too.
        with ExitStack() as stack:
            hooks, self.calls = stack.enter_context(webhooks())
            for name in ("hanging", "healthy"):
                dico_edge.alert(drawn.describe(drawn.RED_BLUE), f"{hooks}/{name}", gallery=self.gallery)
            streams = [f"{name}={stack.enter_context(each.serving()).address}" for name, each in self.cameras.items()]
            stack.callback(self._kill)
            self._start("watch", [faulty.__name__, self._orders], *streams, self._folder)
            self._start("serve", ["dico_edge"], "--port", 0)
            until(lambda: self.address)
            yield self

    def _kill(self) -> None:
        for process in self.processes.values():
            process.kill()
            process.wait()

    def stop(self) -> list[str]:
        """What went wrong with the programs."""
        died = {name for name, process in self.processes.items() if process.poll() is not None}
        self.processes["watch"].terminate()
        died |= {"watch"} if self.processes["watch"].wait(60) else set()
        died |= {name for name, lines in self.logs.items() if any("Traceback" in line for line in lines)}
        return [f"{name} failed:\n{''.join(self.logs[name])}" for name in died]

    def megabytes(self, name: str) -> float:
        return psutil.Process(self.processes[name].pid).memory_info().rss / 1e6

    def _record(self, began: int, fate: str | None) -> None:
        name = time.strftime(f"{RECORDER}_%Y%m%dT%H%M%SZ.ts", time.gmtime(began))
        recording = Recording(self._folder / name, began, fate)
        self.recordings.append(recording)
        self._order()
        drawn.write_video(recording.path, FILE_SECONDS, [recording.walk], fps=5)
        if fate == "vanishes":
            threading.Timer(5.2, recording.path.unlink).start()  # About when it is opened.

    def record_until(self, stop: threading.Event) -> None:
        for began in count(int(time.time()) - FILE_SECONDS, FILE_SECONDS):
            if stop.wait(max(0.0, began + FILE_SECONDS - time.time())):
                return
            self._record(began, self.next_files.popleft() if self.next_files else None)
            for old in self.recordings[-FILES_KEPT - 1 : -FILES_KEPT]:
                old.path.unlink(missing_ok=True)
