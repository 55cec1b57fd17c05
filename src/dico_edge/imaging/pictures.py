"""Stills and JPEG thumbnails as upright RGB arrays."""

import io
import warnings
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from dico_edge.base.errors import DicoError

MAX_PIXELS = 120_000_000
MIN_SIDE = 4  # The public data sets hold crops only a dozen pixels wide.
FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "TIFF", "GIF", "PPM")
_EXIF_FOLDER, _TAKEN, _TAKEN_OFFSET = 0x8769, 0x9003, 0x9011


class Unreadable(DicoError):
    """A file that holds no usable picture; the message is the cause alone."""


@dataclass(frozen=True)
class Still:
    pixels: np.ndarray
    taken: str | None = None  # EXIF's time, as ISO text.
    warnings: list[str] = field(default_factory=list)


def check_size(width: int, height: int) -> None:
    if min(width, height) < MIN_SIDE:
        raise Unreadable(f"too small: {width}x{height} pixels, and the least is {MIN_SIDE} a side")
    if width * height > MAX_PIXELS:
        raise Unreadable(f"too large: {width}x{height} pixels, and the limit is {MAX_PIXELS // 10**6} megapixels")


def read_still(path: Path) -> Still:
    try:
        with path.open("rb") as file, warnings.catch_warnings():
            warnings.simplefilter("ignore")
            image = Image.open(file, formats=FORMATS)
            check_size(*image.size)
            notes = []
            try:
                image.load()
            except OSError:
                if image.format not in ("JPEG", "MPO"):
                    raise
                # With an end marker the decoder keeps the rows that it has and leaves the rest grey.
                image = Image.open(io.BytesIO(path.read_bytes() + b"\xff\xd9"))
                image.load()
                notes.append("file ends early: the bottom of the picture is missing")
            return Still(_upright_rgb(image), _taken(image), notes)
    except UnidentifiedImageError as error:
        raise Unreadable("not a video or image") from error
    except Image.DecompressionBombError as error:
        raise Unreadable(f"too large: the limit is {MAX_PIXELS // 10**6} megapixels") from error
    except (OSError, ValueError, SyntaxError) as error:
        raise Unreadable(getattr(error, "strerror", None) or f"damaged image: {error}") from error


def read_picture(path: Path) -> np.ndarray:
    try:
        return read_still(path).pixels
    except Unreadable as error:
        raise DicoError(f"Cannot read {path}: {error}") from error


def _upright_rgb(image: Image.Image) -> np.ndarray:
    image = ImageOps.exif_transpose(image)
    if image.mode.startswith("I"):
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return np.asarray(image.convert("RGB"))


def _taken(image: Image.Image) -> str | None:
    tags = image.getexif().get_ifd(_EXIF_FOLDER)
    taken, offset = (str(tags.get(tag, "")).strip("\0 ") for tag in (_TAKEN, _TAKEN_OFFSET))
    return taken.replace(":", "-", 2) + (offset if offset.strip(": ") else "") if taken else None


def is_crop(pixels: np.ndarray) -> bool:
    """Whether a picture's shape says that it is of one person, not of a scene."""
    return pixels.shape[0] >= 1.3 * pixels.shape[1]


def to_jpeg(pixels: np.ndarray, quality: int = 92) -> bytes:
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, "JPEG", quality=quality, subsampling=0 if quality > 90 else 2)
    return buffer.getvalue()


def from_jpeg(data: bytes) -> np.ndarray:
    try:
        return np.asarray(Image.open(io.BytesIO(data), formats=["JPEG"]).convert("RGB"))
    except OSError as error:
        raise DicoError(f"A stored picture is damaged: {error}") from error
