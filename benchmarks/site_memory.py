"""The peak memory of one process that watches two RTSP streams and serves searches.

python -m benchmarks.site_memory BUNDLE CLIP CLIP [SECONDS]
"""

import re
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from itertools import cycle
from pathlib import Path
from typing import Any

import httpx

from benchmarks.measuring import ffmpeg
from tests.support.rtsp import rtsp_camera

QUERIES = ("a woman in a red jacket", "a man with a backpack", "dark trousers and a white shirt", "a child in a hat")
SITE = 'model = "{bundle}"\nclip = true\n[serve]\nport = 0\n'
CAMERA = '[cameras.{name}]\nurl = "rtsp://admin:hunter2@127.0.0.1:{port}/live"\n'


def _megabytes(process: subprocess.Popen, field: str) -> float:
    return int(Path(f"/proc/{process.pid}/status").read_text().split(f"{field}:")[1].split()[0]) * 1024 / 1e6


def measure(bundle: Path, clips: list[Path], seconds: float) -> None:
    with ExitStack() as stack:
        work = Path(stack.enter_context(tempfile.TemporaryDirectory()))

        def spawn(*arguments: object, command: list[str], **options: Any) -> subprocess.Popen:
            process = stack.enter_context(subprocess.Popen([*command, *map(str, arguments)], text=True, **options))
            stack.callback(process.terminate)
            return process

        site = SITE.format(bundle=bundle.resolve())
        for clip in clips:
            looped = work / f"{clip.stem}.mp4"
            ffmpeg("-stream_loop", -1, "-i", clip, "-t", seconds + 600, "-an", "-c", "copy", looped)
            site += CAMERA.format(name=clip.stem, port=rtsp_camera(spawn, looped)[1])
        (work / "site.toml").write_text(site)
        with (work / "log").open("w") as log:
            watcher = spawn(
                "--config", "site.toml", command=[sys.executable, "-m", "dico_edge", "watch"], cwd=work, stderr=log
            )
        while not (address := re.search(r"http://\S+", (work / "log").read_text())):
            assert watcher.poll() is None, (work / "log").read_text()
            time.sleep(0.5)
        page = stack.enter_context(httpx.Client(base_url=address[0], timeout=120))
        while page.get("/api/health").json()["watch"] != "running":
            time.sleep(1)
        ends, queries = time.monotonic() + seconds, cycle(QUERIES)
        while time.monotonic() < ends:
            page.get("/api/search", params={"q": next(queries), "people": True}).raise_for_status()
            time.sleep(5)
        status = page.get("/api/status").json()
        print(f"{status['sightings']} sightings, with {status['runtime']}")
        for camera in page.get("/api/health").json()["cameras"]:
            print(f"{camera['camera']}: {camera['state']}, {camera['dropped_frames']} frames dropped")
        print(f"Peak {_megabytes(watcher, 'VmHWM'):.0f} MB, and {_megabytes(watcher, 'VmRSS'):.0f} MB at the end.")


if __name__ == "__main__":
    measure(Path(sys.argv[1]), [Path(each) for each in sys.argv[2:4]], float(sys.argv[4]) if sys.argv[4:] else 300.0)
