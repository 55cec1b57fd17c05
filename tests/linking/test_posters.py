import pytest

from tests.support import drawn
from tests.support.drawn import Walk

POSTER = Walk(drawn.RED_BLUE, (0, 99), (0.15, 0.15))


def record(folder, walks):
    """Four files of 10 s. `walks` are on the clock of the first."""
    for first in range(0, 40, 10):
        frames = (drawn.scene(walks, first + step / 5) for step in range(50))
        drawn.write_frames(folder / f"hall_20260310_2200{first:02}.mp4", frames, 5, {"title": str(first)})
    return folder


def on_the_left(search):
    return [hit for hit in search("red", top=50).hits if hit.path[-1][1] < 0.2]


@pytest.mark.parametrize("passing", [[], [Walk(drawn.GREEN_PURPLE, (13, 17), (0.9, 0.4))]])
def test_a_poster_in_four_files_is_one_sighting(index, search, tmp_path, passing):
    assert index(record(tmp_path / "in", [POSTER, *passing])).sightings == 1 + len(passing)
    assert len(on_the_left(search)) == 1


def test_somebody_who_walks_in_and_sits_is_in_every_file_and_is_one_person(index, search, tmp_path):
    index(record(tmp_path / "in", [Walk(drawn.RED_BLUE, (1, 4, 99), (0.6, 0.15, 0.15))]))
    hits = on_the_left(search)
    assert len(hits) == 4 and len({hit.person for hit in hits}) == 1
