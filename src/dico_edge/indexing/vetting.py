"""What the encoder makes of a track's views: that they show no person, or two."""

from dataclasses import replace

import numpy as np

from dico_edge.footage.tracks import Track
from dico_edge.footage.views import View
from dico_edge.runtime.model import Model
from dico_edge.scoring.score import Embeddings

STRANGERS = -3.5  # Log-odds of a match by picture. One in a hundred pairs of one person's views is lower.
DOUBTFUL = -1.75
TELLING = 0.45  # A view that is this much worse than the best can still show a mix-up.
OTHER_COLOURS = 0.7  # Views whose colours are closer than this are not worth encoding to compare.


def worth_encoding(track: Track) -> Track:
    """With the views that would be stored, and those that might show somebody else."""
    best, stored = track.views[0], track.best_views()
    doubtful = [
        view
        for view in track.views
        if view not in stored
        and view.quality >= TELLING * best.quality
        and track.unlikeness(best, view) > OTHER_COLOURS
    ]
    return replace(track, views=stored + doubtful)


def vetted(model: Model, track: Track, encoded: dict[View, Embeddings]) -> list[Track]:
    """No track, if it shows nobody. Two, if it shows one person before a crossing and another after it."""
    views = [view for view in track.views if not (model.veto and model.veto.refuses(encoded[view])[0])]
    track = replace(track, views=views)
    if len(views) < 2 or not track.crossings:
        return [track] if views else []
    in_order = sorted(views, key=lambda view: view.time)
    looks = Embeddings.join([encoded[view] for view in in_order])
    odds = model.scorer.by_picture(looks, looks).odds
    parted = {
        place: float(odds[:place, place:].mean())
        for place in range(1, len(views))
        if track.unlikeness(in_order[place - 1], in_order[place])
    }
    place = min(parted, key=parted.__getitem__, default=0)
    if place and parted[place] < STRANGERS and np.all(odds[:place, place:] < DOUBTFUL):
        return track.split(in_order[place - 1], in_order[place])
    np.fill_diagonal(odds, -np.inf)
    nearest = dict(zip(in_order, odds.max(axis=1), strict=True))
    # A view that is like neither of two that agree holds a passer-by too.
    agreeing = [view for view in views if nearest[view] >= DOUBTFUL] if max(nearest.values()) > 0 else views
    return [replace(track, views=agreeing)]
