"""Scanning one file. Its finished tracks come out in groups (`TrackGroup`), each a point to commit and resume from."""

from collections.abc import Generator
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

import av

from dico_edge.base.text import clock, counted
from dico_edge.footage.decode.media_type import open_media
from dico_edge.footage.decode.video import Video
from dico_edge.footage.detect.full_frame import FullFramePlanner
from dico_edge.footage.detect.inference_worker import InferenceWorker
from dico_edge.footage.frame_counts import FrameCounts
from dico_edge.footage.frames import Frame, Gap, Prefetcher
from dico_edge.footage.settings import ScanSettings
from dico_edge.footage.track.scanner import Scanner, frames_held
from dico_edge.footage.track.stills import whole_picture
from dico_edge.footage.track.tracks import Track
from dico_edge.gallery.records import Batch
from dico_edge.imaging.pictures import Still, Unreadable
from dico_edge.indexing.encoding import TrackGroup

# A track group is due after this much footage or this many sightings, never by the wall clock, so that a resumed run
# makes the same mosaics. More loses more work to a crash; less syncs the disk more often.
COMMIT_SECONDS, COMMIT_TRACKS = 30.0, 16
DECODED_AHEAD = 48  # Sampled frames, or fewer of a large size.
FAULTS = (Unreadable, av.FFmpegError, OSError, ValueError, MemoryError)


@dataclass(frozen=True)
class Job:
    path: Path
    digest: str
    settings: ScanSettings
    resume: str | None = None
    hardware: str | None = None


def cause_of(error: Exception) -> str:
    return str(error) if isinstance(error, Unreadable) else f"unreadable: {error}"


class FileScan:
    """A fault in the file ends its track groups with `failure` set; it is never raised."""

    def __init__(self, inference: InferenceWorker, job: Job, full_frames: FullFramePlanner) -> None:
        self.job = job
        self.failure: str | None = None
        self.seconds, self.share_done = 0.0, 0.0
        self.stopped = False  # Any thread may set it.
        self._inference, self._full_frames = inference, full_frames

    def _fail(self, error: Exception) -> None:
        self.failure = cause_of(error)

    def track_groups(self) -> Generator[TrackGroup, None, None]:
        try:
            media = open_media(self.job.path, self.job.hardware)
        except FAULTS as error:
            self._fail(error)
            return
        if not isinstance(media, Video):
            yield self._of_still(media)
            return
        with closing(media):
            if self.job.settings.crops:
                self.failure = "ready-made crops are stills, and this is a video"
            else:
                yield from self._of_video(media)

    def _scanner(self) -> Scanner:
        return Scanner(self._inference, self.job.settings, full_frames=self._full_frames)

    def _of_still(self, still: Still) -> TrackGroup:
        frame, warnings = Frame.of(still.pixels), list(still.warnings)
        settings = self.job.settings
        if settings.crops:
            pixels = frame.turned(settings.rotate).masked(settings.masks).convert()
            tally, crop_size = FrameCounts(), self._inference.model.manifest.crop_size
            tracks = [whole_picture(pixels, crop_size)] if len(pixels) >= settings.least_height else []
            tally.count(frame)
        else:
            scanner = self._scanner()
            scanner.add(frame, is_still=True)
            scanner.finish()
            tally, tracks = scanner.tally, [replace(track, motionless=False) for track in scanner.take_finished()]
            warnings += scanner.uprightness.warnings()
        return self._track_group(tracks, tally, Batch("still", [], 0.0, True, [], warnings, still.taken))

    def _of_video(self, video: Video) -> Generator[TrackGroup, None, None]:
        scanner = self._scanner()
        if self.job.resume:
            scanner.restore(self.job.resume)
        tally, committed = scanner.tally, max(0.0, scanner.tally.time)
        samples = video.samples(self.job.settings.fps, tally.time, may_skip=tally.seekable)
        with closing(Prefetcher(samples, min(DECODED_AHEAD, frames_held(video.size)))) as frames:
            while not self.stopped:
                try:
                    frame = next(frames, None)
                except FAULTS as error:
                    self._fail(error)
                    return
                if frame is None:
                    yield self._last(scanner, video)
                    return
                scanner.add(frame)
                self.seconds = frame.time
                self.share_done = min(0.999, frame.time / video.declared_seconds) if video.declared_seconds else 0.0
                is_due = frame.time - committed >= COMMIT_SECONDS or len(scanner.finished) >= COMMIT_TRACKS
                if is_due and scanner.is_settled:
                    committed, tracks = frame.time, scanner.take_finished()
                    metadata = video.embedded.as_text()
                    batch = Batch("video", [], frame.time, False, list(tally.gaps), video.warnings, metadata)
                    yield self._track_group(
                        tracks, tally, replace(batch, seekable=tally.seekable, resume=scanner.save())
                    )

    def _last(self, scanner: Scanner, video: Video) -> TrackGroup:
        scanner.finish()
        gaps = scanner.tally.gaps + video.final_gaps
        seconds = round(max([video.timeline.end, *(gap.end for gap in gaps)]), 3)
        metadata = replace(video.embedded, seconds=seconds).as_text()
        warnings = video.warnings + scanner.uprightness.warnings()
        batch = Batch("video", [], seconds, True, gaps, warnings, metadata, video.seekable)
        return self._track_group(scanner.take_finished(), scanner.tally, batch)

    def _track_group(self, tracks: list[Track], tally: FrameCounts, batch: Batch) -> TrackGroup:
        warnings = batch.warnings + _damage_warnings(batch.gaps) + tally.colour_warnings()
        batch = replace(batch, warnings=warnings, sampled=tally.sampled, detected=tally.detected)
        return TrackGroup(self.job.digest, tracks, batch)


def _damage_warnings(gaps: list[Gap]) -> list[str]:
    warnings = [
        f"file ends early: nothing after {clock(gap.start)} is readable" for gap in gaps if gap.cause == "ends early"
    ]
    if damaged := [gap for gap in gaps if gap.cause == "damaged"]:
        lost = sum(gap.end - gap.start for gap in damaged)
        warnings.append(
            f"damaged frames: {lost:.1f} s unread in {counted(len(damaged), 'place')}, from {clock(damaged[0].start)}"
        )
    return warnings
