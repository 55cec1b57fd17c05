"""Telling stills from video by content, since extensions lie."""

from pathlib import Path

from dico_edge.footage.decode.video import Video
from dico_edge.imaging.pictures import RAW_PHOTO, Still, Unreadable, is_still, read_still

_ARCHIVES = (b"PK\x03\x04", b"Rar!\x1a", b"7z\xbc\xaf", b"\x1f\x8b\x08", b"\xfd7zXZ", b"BZh", b"\x28\xb5\x2f\xfd")
_DOCUMENTS = (".docx", ".pptx", ".odt", ".ods")  # These are ZIP files too.
_RAW_PHOTOS = (b"IIRO", b"IIRS", b"MMOR", b"IIU\0", b"FUJIFILM")
_RAW_IN_TIFF = (".dng", ".nef", ".nrw", ".arw", ".cr2", ".pef", ".srw")  # Their first picture is a preview.


def open_media(path: Path, hardware: str | None = None) -> Still | Video:
    """Open a file as a still or a video. `hardware` names a device to decode on."""
    try:
        with path.open("rb") as file:
            head = file.read(262)
        _refuse_what_needs_converting(head, path.suffix.lower())
        if is_still(head) and path.suffix.lower() not in (".mjpeg", ".mjpg"):
            return read_still(path)
        return Video(path, hardware=hardware)
    except OSError as error:
        raise Unreadable(f"unreadable: {error.strerror}") from error


def _refuse_what_needs_converting(head: bytes, suffix: str) -> None:
    if (head.startswith(_ARCHIVES) and suffix not in _DOCUMENTS) or head[257:262] == b"ustar":
        raise Unreadable("an archive: unpack it, and index what it holds")
    is_tiff = head.startswith((b"II*\0", b"MM\0*"))
    if head.startswith(_RAW_PHOTOS) or head[4:12] == b"ftypcrx " or (is_tiff and suffix in _RAW_IN_TIFF):
        raise Unreadable(RAW_PHOTO)
