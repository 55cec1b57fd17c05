"""Telling stills from video by content, since extensions lie."""

from pathlib import Path

from dico_edge.footage.video import Video
from dico_edge.imaging.pictures import Still, Unreadable, read_still

_SIGNATURES = (b"\xff\xd8\xff", b"\x89PNG", b"GIF8", b"II*\0", b"MM\0*", b"BM", b"P5", b"P6")


def open_media(path: Path, hardware: str | None = None) -> Still | Video:
    try:
        with path.open("rb") as file:
            head = file.read(12)
        if (head.startswith(_SIGNATURES) or head[8:] == b"WEBP") and path.suffix.lower() not in (".mjpeg", ".mjpg"):
            return read_still(path)
        return Video(path, hardware=hardware)
    except OSError as error:
        raise Unreadable(f"unreadable: {error.strerror}") from error
