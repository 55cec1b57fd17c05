"""The processor time that a quiet camera's streams take, with and without a sub-stream. No model runs.

python -m benchmarks.sub_stream CLIP
"""

import subprocess
import sys
import tempfile
import threading
import time
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from benchmarks.measuring import ffmpeg, row
from dico_edge.footage.decode.connect.opening import CameraLink
from dico_edge.footage.decode.main_stream import MainStream
from dico_edge.footage.decode.rtsp_reader import Stream
from tests.support.rtsp import rtsp_camera

FPS, SETTLING_SECONDS, SECONDS = 3, 2, 8
STREAMS = {"main": ("1920:1080", "4M"), "sub": ("640:360", "512k")}


def processor_seconds(watched: str, main: str | None = None) -> float:
    stop = threading.Event()
    stream = Stream(watched, FPS, stop)
    if main:
        stream.companions.append(MainStream(CameraLink(main), stream.now, stop, FPS, None))

    def take_frames(seconds: float) -> None:
        end = time.monotonic() + seconds
        while time.monotonic() < end:
            stream.take()
            time.sleep(0.05)

    stream.start()
    while not all(each.connected for each in (stream, *stream.companions)):
        take_frames(0.1)
    take_frames(SETTLING_SECONDS)
    began = time.process_time()
    take_frames(SECONDS)
    taken, is_whole = time.process_time() - began, stream.connected and not stream.dropped
    stop.set()
    stream.join()
    if not is_whole:
        sys.exit("The stream dropped frames or ended, so the time would be too low. Try a quieter machine.")
    return taken


def measure(clip: Path) -> None:
    with ExitStack() as stack:
        work, addresses = Path(stack.enter_context(tempfile.TemporaryDirectory())), {}

        def spawn(*arguments: object, command: list[str], **options: Any) -> subprocess.Popen:
            process = stack.enter_context(subprocess.Popen([*command, *map(str, arguments)], text=True, **options))
            stack.callback(process.terminate)
            return process

        for name, (size, bitrate) in STREAMS.items():
            once, looped = work / f"{name}-once.mp4", work / f"{name}.mp4"
            encoding = ("-c:v", "libx264", "-preset", "superfast", "-bf", 0, "-g", 50, "-b:v", bitrate)
            ffmpeg("-i", clip, "-t", 2, "-an", "-vf", f"scale={size},fps=25", *encoding, once)
            ffmpeg("-stream_loop", 20, "-i", once, "-c", "copy", looped)
            addresses[name] = f"rtsp://admin:hunter2@127.0.0.1:{rtsp_camera(spawn, looped)[1]}/live"
        alone, beside = processor_seconds(addresses["main"]), processor_seconds(addresses["sub"], addresses["main"])
        row(f"{SECONDS} s of 1080p at 25 fps, with a sub-stream", alone, beside, None)


if __name__ == "__main__":
    measure(Path(sys.argv[1]))
