"""Reading one file into batches that can each be committed, and resumed from."""

from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import av

from dico_edge.base.text import clock, counted
from dico_edge.footage.frames import Frame, Gap, Prefetched
from dico_edge.footage.media import open_media
from dico_edge.footage.scanning import Scanner, scan
from dico_edge.footage.settings import ScanSettings
from dico_edge.footage.video import Video
from dico_edge.gallery.records import Batch, Record
from dico_edge.imaging.pictures import Unreadable
from dico_edge.indexing.encoding import Finished, make_records
from dico_edge.runtime.model import Model

# A batch is due after this much footage or this many sightings, never by the wall clock, so that a resumed run
# encodes the same batches. More loses more work to a crash; less syncs the disk more often.
COMMIT_SECONDS, COMMIT_TRACKS = 30.0, 16


@dataclass(frozen=True)
class Job:
    path: Path
    digest: str
    settings: ScanSettings
    resume: str | None = None
    hardware: str | None = None


class FileScan:
    """Any fault in the file ends the scan with `failure` set; it is never raised."""

    def __init__(self, model: Model, job: Job) -> None:
        self.job = job
        self.scanner = Scanner(model, job.settings)
        if job.resume:
            self.scanner.restore(job.resume)
        self.ended = False
        self.failure: str | None = None
        self._video: Video | None = None
        self._metadata: str | None = None
        self._notes: list[str] = []
        self._committed = max(0.0, self.scanner.tally.time)
        self._frames: Prefetched[Frame] = Prefetched(self._read())

    def _read(self) -> Generator[Frame, None, None]:
        media = open_media(self.job.path, self.job.hardware)
        if not isinstance(media, Video):
            self._metadata, self._notes = media.taken, media.warnings
            yield Frame.of(media.pixels)
            return
        with closing(media):
            if self.job.settings.crops:
                raise Unreadable("ready-made crops are stills, and this is a video")
            self._video, self._metadata, self._notes = media, media.created, media.warnings
            tally = self.scanner.tally
            yield from media.samples(self.job.settings.fps, tally.time, may_skip=tally.seekable)

    def next_frame(self) -> Frame | None:
        try:
            return next(self._frames)
        except StopIteration:
            self.scanner.finish()
        except (Unreadable, av.FFmpegError, OSError, ValueError, MemoryError) as error:
            self.failure = str(error) if isinstance(error, Unreadable) else f"unreadable: {error}"
        self.ended = True
        return None

    @property
    def share_done(self) -> float:
        if self.ended:
            return 1.0
        length = self._video.declared_seconds if self._video else None
        return min(1.0, max(0.0, self.scanner.tally.time) / length) if length else 0.0

    @property
    def is_due(self) -> bool:
        waited = self.scanner.tally.time - self._committed
        return self.ended or waited >= COMMIT_SECONDS or (len(self.scanner.finished) >= COMMIT_TRACKS and waited > 0)

    def batch(self, records: list[Record]) -> Batch:
        tally, video = self.scanner.tally, self._video
        self._committed = seconds = tally.time
        gaps = list(tally.gaps)
        if video and self.ended:
            gaps += video.final_gaps
            seconds = round(max([video.timeline.end, *(gap.end for gap in gaps)]), 3)
        return Batch(
            kind="video" if video else "still",
            records=records,
            seconds=seconds,
            complete=self.ended,
            gaps=gaps,
            warnings=self._notes + _damage_warnings(gaps) + tally.colour_warnings(),
            metadata=self._metadata,
            seekable=video.seekable if video and self.ended else tally.seekable,
            resume=None if self.ended else self.scanner.save(),
            sampled=tally.sampled,
            detected=tally.detected,
        )

    def close(self) -> None:
        self._frames.close()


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


def advance(model: Model, scans: Sequence[FileScan]) -> Iterator[tuple[FileScan, Batch | None]]:
    """Take one frame from each file, sharing detector and encoder batches. A failed file comes with None."""
    scan(model, [(each.scanner, frame) for each in scans if (frame := each.next_frame())])
    due = [each for each in scans if each.is_due and not each.failure]
    records = make_records(model, [Finished(each.job.digest, each.scanner.take_finished()) for each in due])
    yield from ((each, None) for each in scans if each.failure)
    yield from ((each, each.batch(made)) for each, made in zip(due, records, strict=True))
