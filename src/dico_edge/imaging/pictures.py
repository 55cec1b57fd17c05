"""Stills and JPEG thumbnails as upright RGB arrays."""

import io
import struct
import warnings
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO

import numpy as np
import pillow_heif
from PIL import Image, ImageSequence, TiffImagePlugin, UnidentifiedImageError

from dico_edge.base.errors import DicoError, UsageError
from dico_edge.imaging.hdr import to_standard_range

Picture = np.ndarray | Image.Image  # One that a program holds in memory.
MAX_PIXELS = 120_000_000
MIN_SIDE = 4  # The public data sets hold crops only a dozen pixels wide.
_MIN_CROP_ASPECT = 1.3  # Height over width. A picture at least this tall is taken for a crop of one person.
FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "TIFF", "GIF", "PPM", "AVIF", "HEIF")
RAW_PHOTO = "a raw photo: export it as JPEG"
_SIGNATURES = (b"\xff\xd8\xff", b"\x89PNG", b"GIF8", b"II*\0", b"MM\0*", b"BM", b"P5", b"P6")
_BRANDS = (b"heic", b"heix", b"heim", b"heis", b"mif1", b"avif")
_ORIENTATION, _EXIF_FOLDER, _TAKEN, _TAKEN_OFFSET = 0x112, 0x8769, 0x9003, 0x9011
_SUBFILE_TYPE, _SUB_PICTURES, _DNG_VERSION = 254, 330, 50706
_UPRIGHT: dict[object, Image.Transpose] = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
# What Pillow and its plug-ins raise for content that they cannot parse.
_DAMAGE = (OSError, ValueError, SyntaxError, EOFError, RuntimeError, TypeError, IndexError, KeyError, struct.error)

pillow_heif.register_heif_opener()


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


def is_still(head: bytes) -> bool:
    """Whether a file's first 12 bytes are those of a picture."""
    return head.startswith(_SIGNATURES) or head[8:12] == b"WEBP" or (head[4:8] == b"ftyp" and head[8:12] in _BRANDS)


def decode_still(data: bytes) -> Still:
    """A picture file's content, in any of `FORMATS`. Raises `Unreadable`."""
    return _decode(io.BytesIO(data))


def read_still(path: Path) -> Still:
    try:
        with path.open("rb") as file:
            return _decode(file)
    except OSError as error:
        raise Unreadable(error.strerror or str(error)) from error


def _decode(file: BinaryIO) -> Still:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            image = Image.open(file, formats=FORMATS)
            notes = _choose_picture(image)
            check_size(*image.size)
            try:
                image.load()
            except OSError as error:
                if error.errno or image.format not in ("JPEG", "MPO"):
                    raise
                # With an end marker the decoder keeps the rows that it has and leaves the rest grey.
                file.seek(0)
                image = Image.open(io.BytesIO(file.read() + b"\xff\xd9"))
                image.load()
                notes.append("file ends early: the bottom of the picture is missing")
            orientation, taken = _read_exif(image)
            return Still(_rgb(_upright(image, orientation)), taken, notes)
    except UnidentifiedImageError as error:
        raise Unreadable("not a video or image") from error
    except Image.DecompressionBombError as error:
        raise Unreadable(f"too large: the limit is {MAX_PIXELS // 10**6} megapixels") from error
    except _DAMAGE as error:
        raise Unreadable(getattr(error, "strerror", None) or f"damaged image: {str(error).strip()}") from error


def _is_thumbnail(page: TiffImagePlugin.TiffImageFile) -> bool:
    return bool(page.tag_v2.get(_SUBFILE_TYPE, 0) & 1)


def _choose_picture(image: Image.Image) -> list[str]:
    """Go to a file's main picture, and say what else it holds."""
    if isinstance(image, TiffImagePlugin.TiffImageFile):
        if _DNG_VERSION in image.tag_v2 or (_SUB_PICTURES in image.tag_v2 and _is_thumbnail(image)):
            raise Unreadable(RAW_PHOTO)
        pages = [page.tell() for page in ImageSequence.Iterator(image) if not _is_thumbnail(image)]
        image.seek(pages[0] if pages else 0)
        count = len(pages)
    else:
        # What follows a phone's JPEG is a preview, or a map of its depth or brightness.
        count = 1 if image.format == "MPO" else getattr(image, "n_frames", 1)
    return [f"it holds {count} pictures, and only the first was searched: save the others apart"] if count > 1 else []


def read_picture(path: Path) -> np.ndarray:
    try:
        return read_still(path).pixels
    except Unreadable as error:
        raise DicoError(f"Cannot read {path}: {error}") from error


def own_pixels(picture: Picture, what: str, *, upright: bool = True) -> np.ndarray:
    """Check a caller's picture, and return a copy of it as an RGB array.

    Errors call the picture `what`. With `upright`, a PIL image is turned as its EXIF orientation says.
    """
    try:
        if isinstance(picture, Image.Image):
            check_size(*picture.size)
            picture.load()
            return _rgb(_upright(picture, _read_exif(picture)[0] if upright else None))
        _check_array(picture)
    except (Unreadable, *_DAMAGE) as error:
        raise UsageError(f"Cannot use {what}: {error}.") from error
    return np.array(picture, order="C")


def _check_array(pixels: object) -> None:
    if not isinstance(pixels, np.ndarray):
        raise Unreadable(f"it must be a numpy array or a PIL image, not {type(pixels).__name__}")
    if pixels.dtype != np.uint8:
        raise Unreadable(f"its dtype must be uint8, with levels from 0 to 255, not {pixels.dtype}")
    if pixels.ndim != 3 or pixels.shape[2] != 3:
        raise Unreadable(f"its shape must be (height, width, 3) for RGB, not {pixels.shape}")
    check_size(pixels.shape[1], pixels.shape[0])


def _upright(image: Image.Image, orientation: object) -> Image.Image:
    return image.transpose(_UPRIGHT[orientation]) if orientation in _UPRIGHT else image


def _rgb(image: Image.Image) -> np.ndarray:
    transfer = image.info.get("nclx_profile", {}).get("transfer_characteristics")
    if image.mode.startswith("I"):
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return to_standard_range(np.asarray(image.convert("RGB")), transfer)


def _read_exif(image: Image.Image) -> tuple[object, str | None]:
    """Read the orientation and the time taken.

    `ImageOps.exif_transpose` is not used, because it writes every tag again and fails on any odd one.
    """
    orientation = None
    try:
        exif = image.getexif()
        orientation, tags = exif.get(_ORIENTATION), exif.get_ifd(_EXIF_FOLDER)
    except _DAMAGE:
        return orientation, None
    taken, offset = (str(tags.get(tag, "")).strip("\0 ") for tag in (_TAKEN, _TAKEN_OFFSET))
    return orientation, taken.replace(":", "-", 2) + (offset if offset.strip(": ") else "") if taken else None


def is_crop(pixels: np.ndarray) -> bool:
    """Whether a picture's shape says that it is of one person, not of a scene."""
    return pixels.shape[0] >= _MIN_CROP_ASPECT * pixels.shape[1]


def to_jpeg(pixels: np.ndarray, quality: int = 92) -> bytes:
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, "JPEG", quality=quality, subsampling=0 if quality > 90 else 2)
    return buffer.getvalue()


def to_ppm(pixels: np.ndarray) -> bytes:
    """Encode a picture as PPM, which is lossless and takes almost no time."""
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, "PPM")
    return buffer.getvalue()


def from_jpeg(data: bytes) -> np.ndarray:
    try:
        return np.asarray(Image.open(io.BytesIO(data), formats=["JPEG"]).convert("RGB"))
    except OSError as error:
        raise DicoError(f"A stored picture is damaged: {error}") from error
