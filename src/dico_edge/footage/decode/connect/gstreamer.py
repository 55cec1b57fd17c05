"""A GStreamer pipeline as a camera.

`gst-launch-1.0` runs the user's pipeline in a process of its own, so no Python binding is needed, and a crash of a
vendor's plugin ends only that camera's connection. Its raw frames reach FFmpeg through a pipe, in Matroska, which
carries their size, colours and timestamps.
"""

import fcntl
import os
import re
import select
import shutil
import subprocess
import threading
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

import av
from av.container import InputContainer

from dico_edge.footage.decode.addresses import GstPipeline
from dico_edge.footage.decode.camera_faults import CameraFault, LoginRefused
from dico_edge.footage.decode.connect import connection

PROGRAM = "gst-launch-1.0"
EXIT_SECONDS = 2.0  # For a pipeline to end by itself, before it is killed.
_PIPE_BYTES = 1 << 20  # The most that Linux gives by default. Each read of the pipe waits for Python's lock.
# GStreamer pads the rows of a picture whose width is no multiple of 8, and FFmpeg would not expect that.
# The colour matrix is stated, since the two assume different ones where it is not.
_TO_MATROSKA = (
    "! videoconvert ! videoscale ! video/x-raw,format=I420,colorimetry=bt709,width=[8,16384,8],height=[2,16384,2]"
    " ! matroskamux streamable=true ! fdsink sync=false"
)


def check_installed() -> None:
    if not shutil.which(PROGRAM):
        raise CameraFault(f"{PROGRAM} is not installed", "On Debian and JetPack it is in gstreamer1.0-tools.")


class _FramePipe:
    """The reading end, for FFmpeg, whose own time limits do not apply to a pipe. Silence counts as its end."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor, self._poll = descriptor, select.poll()
        self._poll.register(descriptor, select.POLLIN)
        self.patience_seconds = connection.OPEN_SECONDS
        self.is_silent = self.has_ended = False

    def read(self, size: int) -> bytes:
        self.is_silent = self.is_silent or not self._poll.poll(1000 * self.patience_seconds)
        data = b"" if self.is_silent else os.read(self._descriptor, size)
        self.has_ended = not data
        return data


@contextmanager
def running_pipeline(pipeline: GstPipeline, most_fps: int | None) -> Iterator[InputContainer]:
    """Run a pipeline for the length of the block. If it fails or falls silent, a `CameraFault` says why.

    Frames beyond `most_fps` a second are dropped inside it, before they are converted and copied.
    """
    check_installed()
    with ExitStack() as stack:
        # A pipe of its own, since NVIDIA's plugins print on standard output.
        reading, writing = os.pipe()
        stack.callback(os.close, reading)
        try:
            with suppress(OSError):
                fcntl.fcntl(writing, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
            process = _launch(pipeline, most_fps, writing)
        finally:
            os.close(writing)
        stack.enter_context(process)
        messages: deque[str] = deque(maxlen=50)
        listener = threading.Thread(target=messages.extend, args=(process.stderr,), name="gstreamer-log", daemon=True)
        listener.start()
        stack.callback(_end, process, listener)
        pipe = _FramePipe(reading)
        try:
            options = {"fpsprobesize": "0", "probesize": "32"}
            with av.open(pipe, "r", "matroska", container_options=options, buffer_size=_PIPE_BYTES) as container:
                pipe.patience_seconds = connection.TIMEOUT_SECONDS
                yield container
        except av.FFmpegError:
            if not pipe.has_ended:
                raise
        if pipe.is_silent:
            raise CameraFault("its pipeline gives no pictures")
        if pipe.has_ended:
            listener.join(EXIT_SECONDS)
            raise _fault_in(list(messages), pipeline)


def _launch(pipeline: GstPipeline, most_fps: int | None, output: int) -> "subprocess.Popen[str]":
    thinning = f"! videorate drop-only=true max-rate={most_fps}" if most_fps else ""
    return subprocess.Popen(
        [PROGRAM, "--quiet", "--no-fault", "--", *pipeline.words, *f"{thinning} {_TO_MATROSKA} fd={output}".split()],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
        errors="replace",
        pass_fds=[output],
        env=os.environ | {"LC_ALL": "C.UTF-8"},  # Its messages are searched for English words.
        start_new_session=True,  # Ctrl-C is for `watch`, which then ends the pipeline.
    )


def _end(process: "subprocess.Popen[str]", listener: threading.Thread) -> None:
    process.terminate()
    try:
        process.wait(EXIT_SECONDS)
    except subprocess.TimeoutExpired:
        process.kill()
    listener.join(EXIT_SECONDS)


def _fault_in(messages: list[str], pipeline: GstPipeline) -> CameraFault:
    """The first error that GStreamer printed, less any of the pipeline's values, since one may be a password."""
    found = (re.match(r"(?:ERROR|WARNING(?=: erroneous)): (?:from element \S*:(?=\w+: ))?(.*)", it) for it in messages)
    if not (message := next((match[1] for match in found if match), "")):
        return CameraFault("its pipeline ended")
    for value in (word.partition("=")[2] for word in pipeline.words):
        message = re.sub(rf"(?<!\w){re.escape(value)}(?!\w)", "...", message) if value else message
    message = re.sub(r"\S*://\S*", "...", message).removesuffix(".")
    kind = LoginRefused if re.search(r"Unauthorized|Not authorized|Forbidden", message) else CameraFault
    return kind(f"its pipeline failed: {message}")
