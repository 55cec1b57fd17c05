"""Files of the same kinds as the generated ones, which need nothing from outside the project."""

import errno
import io
import subprocess
import tarfile
import threading
import zipfile
from contextlib import closing
from pathlib import Path

import av
import cv2
import numpy as np
import pytest

import dico_edge
from dico_edge.footage.decode.video import Video
from dico_edge.footage.frames import Frame
from dico_edge.gallery.store import Gallery
from tests.support import drawn, needs
from tests.support.cases import colour_at, stored
from tests.support.waiting import until

AT, ZONE = "2026-07-14T22:03:07-04:00", "America/New_York"
WALK = [drawn.Walk(drawn.RED_BLUE, (0, 3), (0.3, 0.6))]


@pytest.mark.parametrize(
    ("tags", "said"),
    [
        (["-metadata", "creation_time=2026-07-15T02:03:07Z"], None),
        (["-metadata", "creation_time=2026-07-15T02:03:10Z", "-metadata", "com.android.model=Pixel"], None),
        (["-metadata", "creation_time=2026-07-20T15:00:00Z", "-metadata", "date=2026-07-14T22:03:07-0400"], None),
        (["-metadata", "creation_time=2026-07-14T22:03:07Z", "-metadata:s", "handler_name=Ambarella AVC"], "as local"),
        *(
            (
                ["-metadata", f"creation_time={time}", "-metadata:s", "handler_name=GoPro", "-timecode", "22:02:01:03"],
                None,
            )
            for time in ("2026-07-14T22:03:07Z", "2026-07-15T02:03:07Z")
        ),
    ],
)
def test_each_makers_tags_give_the_first_frames_time(tmp_path, tags, said):
    command = [
        needs.program("ffmpeg"),
        "-v",
        "error",
        "-i",
        drawn.write_video(tmp_path / "in.mp4", 3, []),
        "-c",
        "copy",
    ]
    subprocess.run([*command, "-movflags", "use_metadata_tags", *tags, "out.mov"], check=True)
    (file,) = dico_edge.preview(drawn.backdate(tmp_path / "out.mov"), timezone=ZONE)
    assert (file.time, file.time_from) == (AT, "metadata")
    assert [said in warning for warning in file.warnings] == ([True] if said else [])


def turned_video(path, degrees):
    """From a camera that --rotate `degrees` mends."""
    frames = (np.rot90(drawn.scene(WALK, number / 10), degrees // 90).copy() for number in range(30))
    return drawn.write_frames(path, frames)


@pytest.mark.parametrize("degrees", [90, 180, 270])
def test_rotate_turns_boxes_crops_and_clips(index, search, tmp_path, degrees):
    path = turned_video(tmp_path / "gate.mp4", degrees)
    assert index(path, rotate=degrees).files[0].warnings == []
    held = stored(tmp_path / "gallery", path)
    assert held.boxes[0] == pytest.approx(WALK[0].box(0), abs=0.04)
    assert colour_at(held.crops[0], 0.4) == pytest.approx(drawn.COLOURS["red"], abs=20)
    search("red", clips=tmp_path / "clips")
    with av.open(str(next((tmp_path / "clips").iterdir()))) as clip:
        first = next(clip.decode()).to_ndarray(format="rgb24")
    assert np.abs(first.astype(int) - drawn.scene(WALK, 0)).mean() < 4


def test_rotate_turns_a_still(cli, bundle, tmp_path):
    cv2.imwrite("door.png", np.rot90(drawn.scene(WALK, 0))[..., ::-1])
    cli(
        "index", path := drawn.backdate(tmp_path / "door.png"), "--rotate", 90, "--model", bundle, "--precision", "fp32"
    )
    assert stored(tmp_path / "gallery", path).boxes[0] == pytest.approx(WALK[0].box(0), abs=0.04)


def test_watch_turns_what_it_reads(bundle, search, tmp_path):
    turned_video(tmp_path / "in" / "gate.mp4", 90)
    stop, options = threading.Event(), {"model": bundle, "precision": "fp32", "rotate": 90}
    dico_edge.index(drawn.write_video(tmp_path / "empty.mp4", 1, []), **options)  # So that there is a gallery to ask.
    watcher = threading.Thread(target=dico_edge.watch, args=[tmp_path / "in"], kwargs=options | {"stop": stop})
    watcher.start()
    try:
        (hit,) = until(lambda: search("red").hits)
    finally:
        stop.set()
        watcher.join()
    assert hit.path[0][1:] == pytest.approx(WALK[0].box(0), abs=0.04)


def test_only_another_rotation_has_a_file_read_again(index, tmp_path):
    path = turned_video(tmp_path / "gate.mp4", 90)
    assert "--rotate 90" in index(path).files[0].warnings[0]
    with Gallery(tmp_path / "gallery") as gallery:
        assert set(gallery.sources.at(path)[0].settings) == {"detector", "fps", "detect_size", "crops"}
    statuses = [index(path, rotate=degrees).files[0].status for degrees in (0, 90, 90)]
    assert statuses == ["unchanged", "indexed", "unchanged"]
    with pytest.raises(dico_edge.UsageError, match="90, 180 or 270"):
        index(path, rotate=45)


class FailingOnce(io.FileIO):
    """A disk that cannot read past a place, the first time."""

    def __init__(self, path, place):
        super().__init__(path)
        self._place = place

    def read(self, size=-1):
        if self._place is not None and self.tell() == self._place:
            self._place = None
            raise OSError(errno.EIO, "Input/output error")
        ahead = (self._place or 0) - self.tell()
        return super().read(min(size, ahead) if ahead > 0 else size)


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "ts", "avi", "h264"])
@pytest.mark.parametrize("share", [0, 0.5, 0.8])
def test_a_failed_read_is_raised_and_is_never_the_end_of_the_file(tmp_path, monkeypatch, suffix, share):
    random = np.random.default_rng(0)
    path = drawn.write_frames(tmp_path / f"gate.{suffix}", random.integers(0, 255, (80, 48, 64, 3), np.uint8))
    place = int(share * path.stat().st_size)
    monkeypatch.setattr(Path, "open", lambda path, mode: FailingOnce(path, place))
    with pytest.raises(OSError, match="Input/output error") as raised, closing(Video(path)) as video:
        list(video.samples(3))
    assert raised.value.errno == errno.EIO


def test_archives_and_raw_photos_are_named(tmp_path):
    clip = drawn.write_video(tmp_path / "gate.mp4", 1, [])
    (folder := tmp_path / "in").mkdir()
    with zipfile.ZipFile(folder / "a.zip", "w") as archive:
        archive.write(clip)
    for name, mode in (("b.tar", "w"), ("c.tgz", "w:gz")):
        with tarfile.open(folder / name, mode) as archive:
            archive.add(clip)
    drawn.write_still(folder / "d.nef", format="TIFF")
    (folder / "e.raf").write_bytes(b"FUJIFILMCCD-RAW " + bytes(200))
    files = dico_edge.preview([drawn.backdate(path) for path in sorted(folder.iterdir())])
    assert [file.warnings[0].partition(":")[0] for file in files] == ["an archive"] * 3 + ["a raw photo"] * 2


@pytest.mark.parametrize("place", [(10, 30), (330, 470), (150, 240)])
@pytest.mark.parametrize("tint", [(0, 0, 0), (20, 0, 25)])
def test_a_coloured_clock_does_not_hide_the_night(place, tint):
    grey = np.random.default_rng(0).integers(40, 200, (480, 640, 1))
    night = (grey + tint).astype(np.uint8)
    cv2.putText(night, "2026-07-14 22:03:07", place, cv2.FONT_HERSHEY_SIMPLEX, 0.8, (255, 255, 0), 2)
    assert Frame.of(night).is_grey()


def test_one_person_in_colour_on_grey_concrete_is_not_night():
    yard = np.full((480, 640, 3), 130, np.uint8)
    drawn.draw_person(yard, (300, 200, 324, 264), drawn.RED_BLUE)
    assert not Frame.of(yard).is_grey()
