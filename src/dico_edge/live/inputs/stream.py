"""A live camera's stream, or its main stream and sub-stream, as the input of a camera session."""

import logging
import math
import threading
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from statistics import median_low

from dico_edge.base.files import key_of
from dico_edge.base.times import zone_name, zone_named
from dico_edge.config.targets import StreamTarget
from dico_edge.footage.decode import main_stream
from dico_edge.footage.decode.addresses import redacted
from dico_edge.footage.decode.connect.opening import CameraLink
from dico_edge.footage.decode.rtsp_reader import BUFFERED_FRAMES, Stream
from dico_edge.footage.detect.inference_worker import InferenceWorker
from dico_edge.footage.frames import Frame, Gap
from dico_edge.footage.metadata.labels import SourceLabels
from dico_edge.footage.track.scanner import Scanner
from dico_edge.gallery.records import Origin
from dico_edge.indexing.encoding import TrackGroup
from dico_edge.live.inputs.rate_control import RateControl
from dico_edge.live.session import CameraSession, encode_and_post, search_segments, verify_finished

log = logging.getLogger(__name__)
CLOCK_STEP_SECONDS = 1.0  # A smaller step of the clock is ignored. Times are shown to the second.
OUTAGE_SECONDS = 2.0  # With no connection and no frame, before a gap is recorded.
DROP_WARNING_INTERVAL_SECONDS, RATE_WARNING_INTERVAL_SECONDS = 30.0, 600.0


class StreamInput:
    """Moves frames from the stream's reader to the session, and turns the stream's times into the source's."""

    def __init__(self, inference: InferenceWorker, target: StreamTarget, stop: threading.Event) -> None:
        self._options, self._settings = target.options, target.options.as_stored(inference.model.manifest)
        self.session = CameraSession(
            inference, target.name, target.options, is_stream=True, clip_seconds=target.clip_seconds
        )
        self._name, fps = redacted(target.address), target.options.fps
        how = (target.trust, target.rtsp_transport, target.options.hardware_decode)
        self.stream = Stream(target.sub_address or target.address, fps, stop, *how)
        self.stream.ring_buffer = self.session.ring_buffer
        self.main: main_stream.MainStream | None = None  # Only beside a sub-stream, which `stream` then is.
        if target.sub_address:
            link = CameraLink(target.address, *how)
            self.main = main_stream.MainStream(link, self.stream.now, stop, fps, self.session.ring_buffer)
            self.stream.companions.append(self.main)
        self.rate, self._warned_of_rate = RateControl(fps), -math.inf
        self._warned_drops, self._warned_at = 0, 0.0
        self._begin_source(0.0)

    def _begin_source(self, offset: float) -> None:
        """`offset` is the stream's time from which the source counts."""
        stream, stated = self.stream, self._options.camera
        self._began, self._dropped_before = stream.unix_time() - (stream.now() - offset), stream.dropped
        origin = Origin(key_of(self._name, stated, self._began, offset), self._name, size=0, settings=self._settings)
        zone = zone_name(datetime.now(zone_named(self._options.timezone)))
        labels = SourceLabels(self.session.name, "flag" if stated else "name", self._began, "clock", zone)
        self.session.begin_source(origin, labels, offset=offset)

    def _in_source(self, stream_time: float) -> float:
        return round(max(0.0, stream_time - self.session.offset), 3)

    def _clock_step(self) -> float:
        return self.stream.unix_time() - (self._began + self.stream.now() - self.session.offset)

    def follow_clock(self, inference: InferenceWorker) -> None:
        """If the machine's clock has been set, end the source and begin another."""
        step = min(self._clock_step(), self._clock_step(), key=abs)  # The thread may be held up inside one reading.
        if abs(step) > CLOCK_STEP_SECONDS:
            self.session.note_clock_step(step)
            post_track_groups(inference, [self], final=True)
            self._begin_source(self.session.offset + self.session.covered)

    def follow_load(self, lag: float, now: float) -> None:
        """Lower or raise the rate. `lag` is that of the cameras as a whole."""
        self.rate.update(lag, now)
        fps = self.rate.fps
        if fps < self.session.fps and now - self._warned_of_rate > RATE_WARNING_INTERVAL_SECONDS:
            told = "%s: the machine cannot keep up, so it searches %g of %g frames a second until it can."
            log.warning(told, self.session.name, fps, self.rate.full_fps)
            self._warned_of_rate = now
        self.session.fps = fps

    def buffer_frames(self) -> tuple[bool, bool]:
        """Pass the session its waiting frames, as far as the end of a segment, or of a second one if that waits too.

        Returns whether there were any, and whether a segment is now complete.
        """
        for taken in range(2 * BUFFERED_FRAMES):
            if (frame := self._take()) is None:
                if not self.stream.connected:
                    self.session.end_tracks()
                return taken > 0, False
            if frame.time >= self.session.offset:
                gaps = [Gap(self._in_source(gap.start), self._in_source(gap.end), gap.cause) for gap in frame.gaps]
                is_complete = self.session.buffer(replace(frame, time=self._in_source(frame.time), gaps=gaps))
                has_next = self.stream.waiting >= self.rate.full_fps and not self.main  # A sub-stream's are held back.
                if is_complete and (taken + 1 >= BUFFERED_FRAMES or not has_next):
                    return True, True
        return True, False

    def _take(self) -> Frame | None:
        if not (main := self.main):
            return self.stream.take()
        frame = self.stream.take(main_stream.WAIT_SECONDS if main.connected and self.stream.connected else -math.inf)
        frame = frame and main.paired(frame)
        self.stream.ring_buffer = None if main.is_usable else self.session.ring_buffer
        return frame

    def record_main_stream(self) -> None:
        """Have the main stream decoded for clips, but only while somebody is in view."""
        scanner = self.session.scanner
        if self.main and isinstance(scanner, Scanner):
            if scanner.following or scanner.finished:
                self.main.record_until(self.session.offset + scanner.searched_until)
            else:
                self.main.rest()

    @property
    def is_due(self) -> bool:
        return self.session.is_due(self._in_source(self.stream.now()))

    def take_track_group(self, *, final: bool) -> TrackGroup:
        session, stream, now = self.session, self.stream, self._in_source(self.stream.now())
        if final:
            session.end_tracks()
        if stream.is_down and stream.now() - stream.last_time > OUTAGE_SECONDS:
            session.note_outage(self._in_source(stream.last_time), now)
        session.dropped_frames = stream.dropped - self._dropped_before
        self._warn_of_drops(final)
        return session.take_track_group(now, final=final, hurried=stream.waiting > BUFFERED_FRAMES // 2)

    def _warn_of_drops(self, final: bool) -> None:
        dropped, now = self.stream.dropped, self.stream.now()
        is_time = final or not self._warned_drops or now - self._warned_at > DROP_WARNING_INTERVAL_SECONDS
        if dropped > self._warned_drops and is_time:
            remedy = "Decoding is too slow: watch a sub-stream" if self.stream.skipped else "Watch fewer cameras"
            log.warning("%s: falling behind, %d frames dropped so far. %s.", self.session.name, dropped, remedy)
            self._warned_drops, self._warned_at = dropped, now


def scan_round(inference: InferenceWorker, cameras: Sequence[StreamInput]) -> bool:
    """Scan what each camera has waiting, and post whatever is due. Returns whether any had a frame.

    The busier the machine, the more cameras have a segment ready by the next round, and so the fuller its mosaics are.
    """
    # The median, since one camera whose own decoder is slow says nothing of the rest.
    lag = median_low([camera.stream.scan_lag for camera in cameras if camera.stream.connected] or [0.0])
    now = max((camera.stream.now() for camera in cameras), default=0.0)
    for camera in cameras:
        camera.follow_clock(inference)
        camera.follow_load(lag, now)
    buffered = {camera: camera.buffer_frames() for camera in cameras}
    search_segments([camera.session for camera, (_, has_segment) in buffered.items() if has_segment])
    scanned = [camera for camera, (had_frames, _) in buffered.items() if had_frames]
    for camera in scanned:
        camera.record_main_stream()
    post_track_groups(inference, [camera for camera in cameras if camera.is_due])
    return bool(scanned)


def post_track_groups(inference: InferenceWorker, cameras: Sequence[StreamInput], *, final: bool = False) -> None:
    sessions = [each.session for each in cameras]
    verify_finished(sessions)
    encode_and_post(inference, sessions, [each.take_track_group(final=final) for each in cameras])
