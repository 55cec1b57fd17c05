"""In infrared or grey footage a colour is unknown."""

import shutil
import sqlite3
import zlib
from contextlib import closing

import numpy as np
import pytest

import dico_edge
from dico_edge.footage.frames import Frame
from dico_edge.imaging.greyscale import is_grey
from dico_edge.imaging.pictures import from_jpeg, to_jpeg
from dico_edge.searching import ranking
from tests.support import drawn
from tests.support.needs import FORMAT_2

CASTS = {"none": ((1, 1, 1), (0, 0, 0)), "pink": ((1, 0.8, 1.05), (0, 0, 0)), "purple": ((1, 1, 1), (20, 0, 25))}


def at_night(pixels, cast="none"):
    gain, offset = CASTS[cast]
    return (pixels.mean(axis=2, keepdims=True) * gain + offset).clip(0, 255).astype(np.uint8)


@pytest.fixture(scope="module")
def parted():
    with dico_edge.Model(FORMAT_2 / "bundle", "cpu", "fp32") as loaded:
        yield loaded


def feed(model, camera, outfits, develop=lambda pixels: pixels):
    with dico_edge.Feed("gallery", camera, model=model, fps=1) as fed:
        for number, outfit in enumerate(outfits):
            walk = drawn.Walk(outfit, (0, 3))
            for second in range(3):
                frame = develop(drawn.scene([walk], second))
                box = walk.box(second) * (frame.shape[1::-1] * 2)
                fed.add(frame, 1.7e9 + 20 * number + second, boxes=[box], ids=[number])


def search(text, **options):
    return dico_edge.search(text, backend="cpu", precision="fp32", **options).hits


@pytest.mark.parametrize("cast", CASTS)
def test_a_cast_is_no_colour(cast):
    crop = drawn.crop_of(drawn.RED_BLUE, np.random.default_rng(0))
    assert is_grey(from_jpeg(to_jpeg(at_night(crop, cast)))) and not is_grey(crop)
    assert Frame.of(at_night(drawn.scene(drawn.THREE_WALKS, 2), cast)).is_grey()


@pytest.mark.parametrize("colour", [(200, 30, 30), (230, 150, 190), (60, 90, 160)])
def test_somebody_in_one_plain_colour_on_grey_is_not_grey(colour):
    crop = np.full((96, 40, 3), 130, np.uint8)
    crop[10:90, 6:34] = colour
    assert not is_grey(crop)


@pytest.mark.parametrize("cast", ["none", "pink"])
def test_no_colour_is_ticked_or_crossed_or_counted_on_a_grey_sighting(cli, parted, cast):
    feed(parted, "day", [drawn.RED_BLUE])
    feed(parted, "night", [drawn.RED_BLUE], lambda pixels: at_night(pixels, cast))
    texts = (drawn.describe(drawn.RED_BLUE), drawn.describe(drawn.GREEN_PURPLE), "a top and trousers")
    right, wrong, plain = ({hit.camera: hit for hit in search(text)} for text in texts)
    assert right["night"].score == wrong["night"].score >= plain["night"].score
    assert right["night"].strong == plain["night"].strong
    assert right["day"].score > wrong["day"].score and all(part["judged"] for part in right["day"].parts)
    for part in right["night"].parts + wrong["night"].parts:
        assert not (part["judged"] or part["misfit"]) and 0.2 <= part["fit"] < 0.5
    assert "cannot tell" in cli("search", texts[0], "--camera", "night", "--explain").out


def test_the_shortlist_too_passes_over_the_colours_of_grey_sightings(parted, monkeypatch):
    outfits = [(top, bottom) for top in drawn.COLOURS for bottom in ("blue", "red", "green")]
    feed(parted, "night", outfits, at_night)
    monkeypatch.setattr(ranking, "SHORTLIST", 1)
    texts = (drawn.describe(drawn.RED_BLUE), drawn.describe(drawn.GREEN_PURPLE), "a top and trousers")
    assert len({search(text, top=1)[0].id for text in texts}) == 1


def test_an_older_gallerys_grey_sightings_are_found_when_it_is_migrated():
    shutil.copytree(FORMAT_2 / "gallery", "gallery")
    with closing(sqlite3.connect("gallery/gallery.sqlite")) as connection, connection:
        key, name, jpeg = connection.execute(
            "SELECT key, id, jpeg FROM pictures JOIN sightings USING (key) WHERE place = 1"
        ).fetchone()
        jpeg = to_jpeg(at_night(from_jpeg(jpeg)))
        connection.execute("UPDATE pictures SET jpeg = ?, checksum = ? WHERE key = ?", (jpeg, zlib.crc32(jpeg), key))
        connection.execute("""UPDATE sources SET warnings = '["no colour in 50% of the frames, as at night"]'""")
    hits = search("a red top", model=FORMAT_2 / "bundle")
    assert len(hits) == 2 and [hit.id for hit in hits if not hit.parts[0]["judged"]] == [name]
