import io
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from dico_edge import UsageError
from dico_edge.api.loading import open_search
from dico_edge.searching.request import SearchRequest
from tests.support import drawn

CROP = drawn.crop_of(drawn.GREEN_PURPLE, np.random.default_rng(0))
SCENE = drawn.scene([drawn.Walk(drawn.GREEN_PURPLE, (0, 2))], 1)
pytestmark = pytest.mark.usefixtures("gallery")


def ranking(result):
    return [(hit.id, hit.score) for hit in result.hits]


def saved(pixels, name="photo.png"):
    Image.fromarray(pixels).save(name)
    return Path(name)


@pytest.mark.parametrize("pixels", [CROP, SCENE], ids=["crop", "scene"])
def test_a_picture_in_memory_ranks_as_its_file_does(search, pixels):
    wanted = ranking(search(like=saved(pixels)))
    assert wanted[0][0] == search(drawn.describe(drawn.GREEN_PURPLE)).hits[0].id
    from_bgr = pixels[..., ::-1].copy()[..., ::-1]
    for like in (pixels, from_bgr, Image.fromarray(pixels).convert("RGBA"), [pixels, pixels.copy()]):
        assert ranking(search(like=like)) == wanted


def test_arrays_mix_with_ids_paths_words_and_a_box(search):
    first, other = search(sort="time").hits[0].id, drawn.crop_of(drawn.BLUE_RED, np.random.default_rng(0))
    crop, scene, unwanted = saved(CROP), saved(SCENE, "scene.png"), saved(other, "other.png")
    mixed = search("a green top", like=[first, CROP, scene], unlike=other)
    assert ranking(mixed) == ranking(search("a green top", like=[first, crop, scene], unlike=unwanted))
    assert ranking(search(like=SCENE, box="0.4,0.3,0.6,0.8")) == ranking(search(like=scene, box="0.4,0.3,0.6,0.8"))


def test_a_searcher_takes_one_array_or_a_list(search, gallery, model):
    with open_search(gallery, model=model) as searcher:
        for like in (CROP, Image.fromarray(CROP), [CROP]):
            assert ranking(searcher.search(SearchRequest(like=like))) == ranking(search(like=saved(CROP)))


def test_an_opened_photo_is_turned_upright(search):
    exif = Image.Exif()
    exif[0x112] = 6
    Image.fromarray(np.rot90(CROP)).save("side.png", exif=exif)
    with Image.open("side.png") as photo:
        assert ranking(search(like=photo)) == ranking(search(like=CROP))


def test_what_is_no_picture_is_refused(search):
    cut_short = Image.open(io.BytesIO(saved(CROP).read_bytes()[:500]))
    bad = {"uint8": CROP / 255, "shape": CROP[None], "too small": CROP[:0], "not int": 7, "truncated": cut_short}
    for cause, like in bad.items():
        with pytest.raises(UsageError, match=cause):
            search(like=like)
