from types import SimpleNamespace

import numpy as np
import pytest

from dico_edge.footage.track.crops import View
from dico_edge.footage.track.tracks import Track
from dico_edge.indexing.track_checks import vetted
from dico_edge.scoring.veto import Veto
from tests.support import ideal

RED, GREEN = "a red jacket and blue jeans", "a green shirt and black shorts"
NOBODY = "a yellow hat"


def judged(*seen, crossings=([4, 5],), number=0, start=0):
    """What is left of a track whose views, four seconds apart, show these."""
    views = [View(2 + 4 * place, [0, 0, 1, 1], 1 - place / 10, 100, colours=[place] * 18) for place in range(len(seen))]
    track = Track(
        number, [[time, 0.5 * (time > 2), 0, 1, 1] for time in range(start, 12)], views=views, crossings=list(crossings)
    )
    veto = Veto(ideal.people(RED, GREEN).parts[:, -1], ideal.people(NOBODY).parts[:, -1], 0.0)
    encoded = {view: ideal.people(text) for view, text in zip(views, seen, strict=True)}
    return vetted(SimpleNamespace(veto=veto, scorer=ideal.scorer()), track, encoded)


def spans(tracks):
    return [(track.start, track.end, [view.time for view in track.views]) for track in tracks]


@pytest.mark.parametrize(
    ("seen", "expected"),
    [
        ((RED, RED, RED), [(0, 11, [2, 6, 10])]),
        ((NOBODY, NOBODY), []),
        ((NOBODY, RED), [(0, 11, [6])]),
        ((RED, GREEN, GREEN), [(0, 4, [2]), (5, 11, [6, 10])]),
        ((RED, GREEN, RED), [(0, 11, [2, 10])]),
    ],
)
def test_views_of_nobody_are_dropped_and_two_people_are_parted_at_their_crossing(seen, expected):
    assert spans(judged(*seen)) == expected


def test_with_no_crossing_they_part_where_the_box_leapt():
    assert spans(judged(RED, GREEN, crossings=())) == [(0, 2, [2]), (3, 11, [6])]


def test_two_people_who_were_exchanged_give_four_parts_that_can_be_told_apart():
    parts = judged(RED, GREEN) + judged(GREEN, RED, start=1)
    assert len({(part.start, part.number) for part in parts}) == 4


def test_a_stored_veto_gives_the_same_verdicts():
    veto = Veto(ideal.people(RED).parts[:, -1], ideal.people(NOBODY).parts[:, -1], 0.01)
    assert np.array_equal(Veto.from_stored(veto.as_stored()).refuses(ideal.people(RED, NOBODY)), [False, True])
