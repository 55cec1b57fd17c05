"""Whether two sightings are one person by their clothes alone."""

from collections.abc import Sequence

import numpy as np

from dico_edge.linking.appearances import Appearance
from dico_edge.linking.looks import Looks

# Differences of look. Higher joins strangers in dark coats; docs/people.md has the rates.
SAME_CLOTHES, SAME_CLOTHES_WITH_NO_PARTS = 0.45, 0.3
STRANGERS_SHARE = 0.7  # Of the difference from anybody seen beside either, so that a uniform joins nobody.
# Sightings compared, before and after each new one. It bounds the cost, and the chances of meeting a double.
NEIGHBOURS = 256
MOST_MATCHES = 4  # Kept for each new sighting. One would do, until it is erased or ruled out.
_ROUNDING = 0.02  # Identical pictures must still count as rivals.


def bar(looks: Looks) -> float:
    return SAME_CLOTHES if looks.directions is None else SAME_CLOTHES_WITH_NO_PARTS


def stands_out(looks: Looks, pair: tuple[Appearance, Appearance], strangers: Sequence[Appearance]) -> bool:
    """Whether the two are clearly more like each other than either is like any of some known strangers."""
    if not strangers:
        return True
    others = np.stack([stranger.look for stranger in strangers])
    nearest = min(looks.difference(each.look, others).min() for each in pair)
    return bool(looks.difference(pair[0].look, pair[1].look) + _ROUNDING < STRANGERS_SHARE * nearest)
