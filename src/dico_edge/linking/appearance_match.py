"""Linking by appearance alone: a threshold on the distance between two descriptors, and a ratio test."""

import math
from collections.abc import Sequence

import numpy as np

from dico_edge.linking.appearances import Appearance
from dico_edge.linking.descriptors import DescriptorSpace

# Between two appearance descriptors. Higher joins strangers in dark coats; docs/people.md has the rates.
MAX_DISTANCE = 0.45
MAX_DISTANCE_WITHOUT_PART_SLOTS = 0.3
# The ratio test: a pair's distance, over that to the nearest person seen beside either. Higher joins a team in uniform.
MAX_RATIO_TO_STRANGER = 0.7
# The more people pass between two sightings, the likelier it is that one is a double. So beyond this many the bar
# tightens, by a share for each factor of e, which about keeps pace with how many strangers pass it.
MOST_BETWEEN_AT_FULL_BAR = 1024
TIGHTENING, TIGHTEST = 0.15, 0.25  # As shares of the bar.
MOST_MATCHES = 4  # Links kept for each new sighting. With fewer, erasing one sighting can split a person.
_ROUNDING = 0.02  # Identical pictures must still count as rivals.


def bar(space: DescriptorSpace, between: int = 0) -> float:
    """The most distance that links two sightings, when so many others began between them."""
    full = MAX_DISTANCE if space.directions is None else MAX_DISTANCE_WITHOUT_PART_SLOTS
    return full * max(1 - TIGHTENING * math.log(max(between / MOST_BETWEEN_AT_FULL_BAR, 1)), TIGHTEST)


def is_clearly_closer(distance: np.ndarray, to_stranger: np.ndarray) -> np.ndarray:
    """The ratio test."""
    return distance + _ROUNDING < MAX_RATIO_TO_STRANGER * to_stranger


def stands_out(space: DescriptorSpace, pair: tuple[Appearance, Appearance], strangers: Sequence[Appearance]) -> bool:
    """Whether the two are clearly more like each other than either is like any of some known strangers."""
    if not strangers:
        return True
    others = np.stack([stranger.descriptor for stranger in strangers])
    nearest = min(space.difference(each.descriptor, others).min() for each in pair)
    return bool(is_clearly_closer(space.difference(pair[0].descriptor, pair[1].descriptor), nearest))
