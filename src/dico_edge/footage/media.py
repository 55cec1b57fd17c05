"""Telling stills from video by content, since extensions lie."""

from pathlib import Path

from dico_edge.footage.video import Video
from dico_edge.imaging.pictures import Still, Unreadable, is_still, read_still


def open_media(path: Path, hardware: str | None = None) -> Still | Video:
    try:
        with path.open("rb") as file:
            head = file.read(12)
        if is_still(head) and path.suffix.lower() not in (".mjpeg", ".mjpg"):
            return read_still(path)
        return Video(path, hardware=hardware)
    except OSError as error:
        raise Unreadable(f"unreadable: {error.strerror}") from error
