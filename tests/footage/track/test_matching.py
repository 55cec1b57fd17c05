import numpy as np

from dico_edge.footage.detect.detections import FrameState
from dico_edge.footage.frames import Frame
from dico_edge.footage.track.crops import view_quality
from dico_edge.footage.track.matching import greedy_assignment
from dico_edge.footage.track.tracker import Tracker
from dico_edge.footage.track.tracks import Track
from tests.support import drawn
from tests.support.drawn import RED_BLUE, Walk
from tests.support.shapes import ShapeModel, follow


def test_two_people_are_matched_where_two_fit():
    assert greedy_assignment(np.array([[0.5, 0.6], [0.7, 3]])) == {0: 1, 1: 0}


def test_a_good_match_is_not_broken_up_for_two_poor_ones():
    assert greedy_assignment(np.array([[0.3, 1.0], [1.0, 3]])) == {0: 0}


def test_somebody_who_enters_where_another_has_just_left_gets_a_track_of_their_own(bundle):
    walks = [Walk(RED_BLUE, (0, 2), (0.6, 0.98)), Walk(RED_BLUE, (2.6, 5), (0.9, 0.5))]
    tracks, _ = follow(ShapeModel(bundle), lambda time: drawn.scene(walks, time), 6)
    assert [(track.start, track.end) for track in tracks] == [(0, 2), (2.667, 5)]


def test_one_person_who_stands_does_not_keep_two_tracks():
    tracker = Tracker(0.85, 3, 120)
    for left, last_found in ((0.4, 2), (0.41, 3), (0.7, 1)):
        path = [[time, left, 0.3, left + 0.1, 0.8] for time in (0, 3)]
        tracker.tracks.append(Track(0, path, found=5, last_found=last_found, tall=0.5))
    for time in range(4, 12):
        tracker.update(FrameState(Frame.of(drawn.backdrop(24, 32), time)))
    assert [track.last_found for track in tracker.tracks] == [3, 1]


def test_a_sliver_at_the_edge_is_a_worse_view_than_a_half_hidden_person():
    sliver, person = np.array([0.95, 0.3, 1, 0.9]), np.array([0.4, 0.3, 0.57, 0.9])
    assert view_quality(sliver, 1, 0, (640, 480)) < view_quality(person, 1, 0.7, (640, 480))
