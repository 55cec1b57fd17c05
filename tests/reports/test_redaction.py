"""Following and masking in crowds, with scripted detections. test_cases.py checks the exported pixels."""

from dataclasses import dataclass

import numpy as np
import pytest

from dico_edge.footage.detect.roi import Roi
from dico_edge.gallery.operator.blur_areas import BlurArea
from dico_edge.imaging import boxes as geometry
from dico_edge.reports.redaction.detecting import Findings
from dico_edge.reports.redaction.following import Bystander, Followed, follow
from dico_edge.reports.redaction.plan import from_detections, from_stored_tracks

SIZE, TIMES = (640, 480), [number / 6 for number in range(37)]


@dataclass
class Walker:
    """Goes from one x to another in six seconds. All wear the same colours, so that those tell nobody apart."""

    places: tuple
    feet: int = 400
    height: int = 200
    unseen: tuple = (-1, -1)  # Between these seconds the detector misses them.

    def box(self, time):
        middle = np.interp(time, [0, 6], self.places)
        return np.array([middle - 0.2 * self.height, self.feet - self.height, middle + 0.2 * self.height, self.feet])

    def path(self, start=0, end=6):
        return np.array([[time, *self.box(time)] for time in TIMES if start <= time <= end])

    def head(self, time):
        left, top, right, _ = self.box(time)
        middle, half = round((left + right) / 2), round(0.05 * self.height)
        return slice(round(top), round(top + 0.13 * self.height)), slice(middle - half, middle + half)


class Crowd:
    """Stands in for the detector and the image encoder. The first walker is the subject."""

    size, plausible = SIZE, 0.5

    def __init__(self, *walkers):
        self.walkers = walkers

    def _seen(self, time):
        return [each for each in self.walkers if not each.unseen[0] < time < each.unseen[1]]

    def around(self, time, box, _):
        boxes = np.reshape([each.box(time) for each in self._seen(time)], (-1, 4))
        return Findings(Roi(np.array([0, 0, *SIZE]), 1, box), boxes, np.ones(len(boxes)), np.zeros((len(boxes), 18)))

    def log_odds(self, time, box):
        shown = max(self._seen(time), key=lambda each: geometry.iou(box[None], each.box(time)[None])[0, 0])
        return 5.0 if shown is self.walkers[0] else -8.0

    def plan(self, stored=None, stored_others=(), view=1):
        stored = self.walkers[0].path() if stored is None else stored
        followed = follow(self, self.log_odds, TIMES, stored, np.array([view, *self.walkers[0].box(view)]))
        return from_detections(TIMES, SIZE, followed, stored, stored_others)


def head_share(plan, walker, time):
    return plan.sharp(time, SIZE[::-1])[walker.head(time)].mean()


def causes_at(plan, time):
    return [doubt["cause"] for doubt in plan.doubts if doubt["start"] <= time <= doubt["end"]]


def test_the_subject_shows_before_and_after_their_stored_track_and_its_double_does_not_hide_them():
    subject = Walker((100, 500))
    plan = Crowd(subject).plan(subject.path(1, 4), [subject.path(2, 6)])
    assert [head_share(plan, subject, time) for time in TIMES] == [1] * len(TIMES) and plan.doubts == []


def test_somebody_behind_does_not_blank_the_subject_and_is_flagged_as_they_pass():
    subject, behind = Walker((320, 320)), Walker((20, 620), feet=370, height=170)
    plan = Crowd(subject, behind).plan()
    assert all(head_share(plan, subject, time) == 1 for time in TIMES)
    shown = [time for time in TIMES if head_share(plan, behind, time) > 0]
    assert shown and all(abs(time - 3) < 0.2 and causes_at(plan, time) == ["overlap"] for time in shown)
    assert causes_at(plan, 2) == causes_at(plan, 4) == []


@pytest.mark.parametrize("other", [Walker((200, 440), feet=430, height=130), Walker((200, 440), feet=340, height=80)])
def test_a_head_inside_the_subjects_box_is_blurred(other):
    subject = Walker((320, 320))
    plan = Crowd(subject, other).plan()
    assert {(head_share(plan, subject, time), head_share(plan, other, time)) for time in TIMES} == {(1, 0)}


def test_a_track_that_passes_to_a_stored_stranger_is_blurred_and_flagged():
    subject, stranger = Walker((100, 100)), Walker((500, 500))
    fresh = Followed(np.vstack([subject.path(0, 2), stranger.path(3, 6)]), [])
    plan = from_detections(TIMES, SIZE, fresh, subject.path(), [stranger.path(0, 4)])
    assert head_share(plan, subject, 1) == 1 and not any(head_share(plan, stranger, time) for time in TIMES)
    assert causes_at(plan, 5) == ["lost"]


def test_a_box_that_slips_onto_a_stranger_beside_the_subject_is_blurred_and_flagged():
    subject, stranger = Walker((300, 300)), Walker((340, 340))
    fresh = Followed(np.vstack([subject.path(0, 2.9), stranger.path(3, 3.5), subject.path(3.6, 6)]), [])
    plan = from_detections(TIMES, SIZE, fresh, subject.path(), [stranger.path()])
    assert not any(head_share(plan, stranger, time) for time in TIMES) and causes_at(plan, 3.25) == ["lost"]
    assert head_share(plan, subject, 1) == head_share(plan, subject, 5) == 1


def test_the_face_of_somebody_who_is_barely_behind_is_blurred_beside_the_subjects():
    subject, beside = Walker((320, 320)), Walker((342, 342), feet=390, height=190)
    fresh = Followed(subject.path(), [Bystander(beside.path(), is_faint=False)])
    plan = from_detections(TIMES, SIZE, fresh, subject.path(), [])
    assert head_share(plan, subject, 3) == 1 and head_share(plan, beside, 3) < 0.1


def test_nobody_is_sharp_while_two_peoples_boxes_could_be_swapped():
    subject, beside = Walker((320, 320)), Walker((20, 620), feet=390, height=190)
    fresh = Followed(subject.path(), [Bystander(beside.path(), is_faint=False)])
    plan = from_detections(TIMES, SIZE, fresh, subject.path(), [])
    assert not plan.sharp(3, SIZE[::-1]).any() and "overlap" in causes_at(plan, 3)
    assert head_share(plan, subject, 1) == head_share(plan, subject, 5) == 1


def test_somebody_who_passes_in_front_is_blurred_even_over_the_subjects_head():
    subject, front = Walker((320, 320), unseen=(2.7, 3.3)), Walker((20, 620), feet=430, height=230)
    plan = Crowd(subject, front).plan()
    assert not any(head_share(plan, front, time) for time in TIMES)
    assert head_share(plan, subject, 2) == head_share(plan, subject, 4) == 1 and "lost" in causes_at(plan, 3)


def test_a_stored_track_that_passes_to_a_stranger_is_not_followed():
    subject, stranger = Walker((100, 100), unseen=(3, 7)), Walker((500, 500))
    plan = Crowd(subject, stranger).plan(np.concatenate([subject.path(0, 3), stranger.path(3.1, 6)]))
    assert not any(plan.sharp(time, SIZE[::-1]).any() for time in TIMES if time > 3)
    assert [(doubt["cause"], doubt["end"]) for doubt in plan.doubts] == [("lost", 6)]


def test_a_stranger_who_appears_where_the_subject_vanished_is_not_taken_for_them():
    subject, stranger = Walker((100, 500), unseen=(3, 7)), Walker((100, 500), unseen=(-1, 3.3))
    plan = Crowd(subject, stranger).plan()
    assert [head_share(plan, subject, time) for time in TIMES] == [time <= 3 for time in TIMES]


def test_a_subject_who_is_hidden_for_long_is_found_again():
    subject = Walker((100, 500), unseen=(1.5, 4))
    plan = Crowd(subject).plan()
    assert [head_share(plan, subject, time) for time in TIMES] == [not 1.5 < time < 4 for time in TIMES]


def test_with_nobody_found_all_is_blurred_and_flagged():
    plan = Crowd(Walker((100, 500), unseen=(-1, 7))).plan()
    assert not any(plan.sharp(time, SIZE[::-1]).any() for time in TIMES)
    assert [(doubt["cause"], doubt["start"], doubt["end"]) for doubt in plan.doubts] == [("lost", 0, 6)]


def test_an_area_of_no_length_blurs_the_frame_that_is_on_show():
    subject = Walker((100, 500))
    plan = from_stored_tracks(TIMES, SIZE, subject.path(), []).with_areas([BlurArea((0, 0, 1, 1), 2.1, 2.1)])
    assert [time for time in TIMES if head_share(plan, subject, time) < 1] == [2]
