"""Checking a track by the embeddings of its crops: it is dropped if they show nobody, and split if two people."""

from dataclasses import replace

import numpy as np

from dico_edge.footage.track.crops import View
from dico_edge.footage.track.tracks import Track
from dico_edge.runtime.model import Model
from dico_edge.scoring.score import Embeddings

# Log-odds of a match by picture, under which two views are of two people. One person's are seldom under -1.
STRANGERS_LOG_ODDS, CROSSING_STRANGERS_LOG_ODDS, DOUBTFUL_LOG_ODDS = -3.2, -2.5, -1.75
LEAST_QUALITY_RATIO = 0.45  # Of the best view's. A worse view is too poor to show that two people were mixed up.
LEAST_COLOUR_DISTANCE = 0.7  # Views whose colours are closer than this are not worth encoding to compare.


def worth_encoding(track: Track) -> Track:
    """The track with only the views that would be stored, and those that might show somebody else."""
    best, stored = track.views[0], track.best_views()
    doubtful = [
        view
        for view in track.views
        if view not in stored
        and view.quality >= LEAST_QUALITY_RATIO * best.quality
        and track.unlikeness(best, view) > LEAST_COLOUR_DISTANCE
    ]
    return replace(track, views=stored + doubtful)


def vetted(model: Model, track: Track, encoded: dict[View, Embeddings]) -> list[Track]:
    """No track, if it shows nobody. Two, if it shows one person at first and another later."""
    views = [view for view in track.views if not (model.veto and model.veto.refuses(encoded[view])[0])]
    track = replace(track, views=views)
    if len(views) < 2:
        return [track] if views else []
    in_order = sorted(views, key=lambda view: view.time)
    looks = Embeddings.join([encoded[view] for view in in_order])
    odds = model.scorer.by_picture(looks, looks).odds
    for place in sorted(range(1, len(views)), key=lambda place: odds[:place, place:].mean()):
        across, (earlier, later) = odds[:place, place:], in_order[place - 1 : place + 1]
        bar = CROSSING_STRANGERS_LOG_ODDS if track.crossings_between(earlier, later) else STRANGERS_LOG_ODDS
        if across.mean() < bar and across.max() < DOUBTFUL_LOG_ODDS:
            parts = track.split(earlier, later)
            return [part for part in parts if len(part.path) > 1] or parts  # One frame is a box that took in both.
    np.fill_diagonal(odds, -np.inf)
    nearest = dict(zip(in_order, odds.max(axis=1), strict=True))
    # A view that is like neither of two that agree holds a passer-by too.
    agreeing = [view for view in views if nearest[view] >= DOUBTFUL_LOG_ODDS] if max(nearest.values()) > 0 else views
    return [replace(track, views=agreeing)]
