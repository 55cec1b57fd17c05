"""Judging whether learning helps, on tracks that were held out of it (two-fold cross-validation)."""

from typing import Literal, NamedTuple

import numpy as np
from typing_extensions import TypedDict

from dico_edge.learning.fitting import fit, likely_matches, pair_margins
from dico_edge.learning.metric import SiteMetric
from dico_edge.learning.tracks import TrackSample, in_view_together

# With fewer of any of these, chance would decide both what is learned and whether it seems to help.
MIN_TRACKS, MIN_TRACKS_PER_CAMERA, MIN_PAIRS = 100, 20, 30
# The standard deviation of strangers' likeness. It is above this where the same two dozen people are all that the
# cameras see, and then a camera's mean would take away what tells them apart.
MAX_STRANGER_DEVIATION = 0.23
MIN_DISTINCT_TRACKS = 25  # In each half, not counting those that repeat another on the same camera.
# Learning helps if it gains this much in the share of pairs that are recognised, or in separation as a share of what
# that was, and loses less than this in the other.
MIN_GAIN, MAX_LOSS = 0.03, 0.05
_DEVIATIONS_OF_TWO_IN_A_THOUSAND = 2.88
_RUN = 8  # Tracks are held out in runs of this many, so that most who were in view together stay in one fold.


class Separation(TypedDict):
    """How well a measure of likeness tells one person's pairs from strangers'."""

    separation: float  # The gap between the two kinds' means, in their standard deviations (d-prime).
    recognised: float  # The share of one person's pairs above the level that 0.2% of strangers would pass.


class HeldOutCheck(TypedDict):
    """The model's own likeness against the learned one, on tracks that it was not learned from."""

    # What one person's pairs are: two views of one track, or, where a gallery has too few of those, two tracks that
    # are each other's nearest by the model's own likeness, which favours `before`.
    pairs_from: Literal["views", "nearest tracks"]
    same_person_pairs: int
    stranger_pairs: int
    before: Separation
    after: Separation


class Judgement(NamedTuple):
    objection: str | None  # Why nothing should be learned, in words for the user.
    check: HeldOutCheck | None = None


def shortage(tracks: TrackSample) -> str | None:
    """What the tracks lack, if they are too few to learn from."""
    if len(tracks) < MIN_TRACKS:
        cameras = f"on cameras that have {MIN_TRACKS_PER_CAMERA} or more"
        return f"it takes {MIN_TRACKS} tracks {cameras}, and there are {len(tracks)}"
    if (strangers := len(in_view_together(tracks.presence))) < MIN_PAIRS:
        return f"it takes {MIN_PAIRS} pairs of people who were in view together, and there are {strangers}"
    return None


def _separation(same: np.ndarray, strangers: np.ndarray) -> Separation:
    gap = (same.mean() - strangers.mean()) / max(np.sqrt((same.var() + strangers.var()) / 2), 1e-3)
    level = strangers.mean() + _DEVIATIONS_OF_TWO_IN_A_THOUSAND * strangers.std()
    return Separation(separation=round(float(gap), 2), recognised=round(float((same > level).mean()), 3))


def _scored(metric: SiteMetric, held_out: TrackSample, use_views: bool) -> tuple[np.ndarray, np.ndarray]:
    """One person's pairs and strangers' pairs, each as [3, pairs]: likeness before, likeness after, and margin."""
    places = metric.places_of(held_out.cameras.tolist())

    def scores(descriptors: np.ndarray, pair_places: np.ndarray) -> np.ndarray:
        first, second = (metric.project(descriptors[:, side], pair_places[:, side]) for side in (0, 1))
        before = (descriptors[:, 0] * descriptors[:, 1]).sum(axis=1)
        return np.stack([before, (first * second).sum(axis=1), pair_margins(metric, first, second)])

    strangers = in_view_together(held_out.presence)
    if use_views:
        rows = np.flatnonzero(np.isin(held_out.keys, list(held_out.views)))
        views = np.reshape(
            [held_out.views[key][:2] for key in held_out.keys[rows].tolist()], (-1, 2, len(metric.whitening))
        )
        same = scores(views, places[np.stack([rows, rows], axis=1)])
    else:
        matches = likely_matches(held_out.descriptors, held_out)
        same = scores(held_out.descriptors[matches], places[matches])
    return same, scores(held_out.descriptors[strangers], places[strangers])


def judge(tracks: TrackSample) -> Judgement:
    """Learn from each half of the tracks, and measure on the other."""
    if lacking := shortage(tracks):
        return Judgement(lacking)
    order = np.lexsort((tracks.presence["begins"], tracks.presence["source"], tracks.cameras))
    is_even = np.argsort(order) // _RUN % 2 == 0
    halves, use_views = (tracks[is_even], tracks[~is_even]), len(tracks.views) >= MIN_PAIRS
    if not all(len(in_view_together(half.presence)) for half in halves):
        return Judgement("too few people were in view together to hold some of them out")
    metrics = [fit(half) for half in halves]
    folds = (_scored(metric, half, use_views) for metric, half in zip(metrics, halves[::-1], strict=True))
    same, strangers = (np.hstack(each) for each in zip(*folds, strict=True))
    if same.shape[1] < MIN_PAIRS // 2:
        return Judgement("too few tracks are known to be of one person, so no gain could be measured")
    check = HeldOutCheck(
        pairs_from="views" if use_views else "nearest tracks",
        same_person_pairs=same.shape[1],
        stranger_pairs=strangers.shape[1],
        before=_separation(same[0], strangers[0]),
        after=_separation(same[2], strangers[2]),
    )
    distinct = min(len(metric.reference) for metric in metrics)
    if strangers[1].std() > MAX_STRANGER_DEVIATION or distinct < MIN_DISTINCT_TRACKS:
        return Judgement("the cameras have seen too few different people", check)
    before, after = check["before"], check["after"]
    gains = after["recognised"] - before["recognised"], after["separation"] / max(before["separation"], 0.1) - 1
    helps = max(gains) > MIN_GAIN and min(gains) > -MAX_LOSS
    return Judgement(None if helps else "it does not help on the tracks that were held out", check)
