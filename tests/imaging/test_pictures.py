import io

import numpy as np
import pytest
from PIL import Image, ImageOps

from dico_edge.imaging.hdr import HLG, PQ, to_standard_range
from dico_edge.imaging.pictures import Unreadable, decode_still, is_still
from tests.support import drawn

SCENE = drawn.scene([drawn.Walk(drawn.RED_BLUE, (0, 2), (0.3, 0.3))], 1, (96, 128))


def saved(form, pixels=SCENE, **options):
    Image.fromarray(pixels).save(data := io.BytesIO(), form, **options)
    return data.getvalue()


def exif(orientation):
    tags = Image.Exif()
    tags[0x112], tags[0x8769] = orientation, {0x9003: "2026:07:14 22:03:07", 0x9011: "-04:00"}
    return tags.tobytes()


@pytest.mark.parametrize("form", ["JPEG", "PNG", "WEBP", "TIFF", "HEIF", "AVIF"])
def test_a_photo_is_turned_once_and_keeps_its_time(form):
    data = saved(form, np.rot90(SCENE), exif=exif(6))
    still = decode_still(data)
    assert is_still(data[:12]) and (still.taken, still.warnings) == ("2026-07-14 22:03:07-04:00", [])
    assert np.abs(still.pixels.astype(int) - SCENE).mean() < 4


@pytest.mark.parametrize("orientation", range(1, 9))
def test_each_orientation_is_as_pillow_has_it(orientation):
    data = saved("PNG", exif=exif(orientation))
    assert np.array_equal(decode_still(data).pixels, ImageOps.exif_transpose(Image.open(io.BytesIO(data))))


def test_no_damage_to_exif_loses_the_picture():
    tags = exif(1)
    for place in range(6, len(tags)):
        for value in (b"\x00", b"\x02", b"\xff"):
            data = saved("JPEG", exif=tags[:place] + value + tags[place + 1 :])
            assert decode_still(data).pixels.size == SCENE.size


@pytest.mark.parametrize("form", ["HEIF", "AVIF"])
def test_half_a_file_is_refused_with_a_cause(form):
    data = saved(form)
    with pytest.raises(Unreadable, match=r"damaged image|not a video or image"):
        decode_still(data[: -len(data) // 4])


@pytest.mark.parametrize("form", ["TIFF", "GIF", "WEBP", "HEIF"])
def test_further_pictures_in_a_file_are_counted(form):
    others = [Image.new("RGB", (128, 96), colour) for colour in ("red", "blue")]
    (warning,) = decode_still(saved(form, save_all=True, append_images=others)).warnings
    assert "3 pictures" in warning


@pytest.mark.parametrize(("transfer", "white", "grey"), [(PQ, 0.58, 0.38), (HLG, 0.75, 0.38)])
def test_hdr_white_and_grey_are_those_of_bt_2408(transfer, white, grey):
    levels = np.round(255 * np.array([[[level] * 3 for level in (0, grey, white, 1)]])).astype(np.uint8)
    card = 255 * (26 / 203) ** (1 / 2.4)
    assert to_standard_range(levels, transfer)[0].mean(axis=1) == pytest.approx([0, card, 255, 255], abs=4)


def test_an_hdr_photo_gets_ordinary_colours():
    data = saved("HEIF", np.full((64, 64, 3), 148, np.uint8), color_primaries=9, transfer_characteristics=PQ)
    assert decode_still(data).pixels.min() > 245
