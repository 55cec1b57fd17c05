"""Whether a crop shows a person at all, judged by the encoder from the body's vector."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from dico_edge.scoring.score import Embeddings
from dico_edge.scoring.scorers import Encode

PEOPLE = (
    "a person", "a person walking", "a man", "a woman", "a child", "a pedestrian seen from behind",
    "a person in dark clothes", "a blurry security camera picture of a person", "a person sitting",
    "a person riding a bicycle", "a person's head and shoulders", "a worker in a high-visibility vest",
)  # fmt: skip
THINGS = (
    "a traffic cone", "a bollard", "a fire hydrant", "a lamp post", "a road sign", "a tripod", "a rubbish bin",
    "a bush", "a tree trunk", "grass", "empty tarmac", "an empty pavement", "a wall", "a door", "a window",
    "a shadow on the ground", "a parked car", "a chair", "a bag on the ground", "a fence", "a blurry texture", "a dog",
    "a cat", "a pile of rubble",
)  # fmt: skip
STARTER_BAR = 0.003  # For plain SigLIP. People's median lead is 0.06, and that of things -0.03.


@dataclass(frozen=True, eq=False)
class Veto:
    people: np.ndarray  # [PEOPLE, width]
    things: np.ndarray  # [THINGS, width]
    bar: float  # By how much the best of the people must lead the best of the things.

    @staticmethod
    def of_starter(encode: Encode) -> "Veto":
        people, things = (encode([f"a photo of {name}." for name in names]).vectors for names in (PEOPLE, THINGS))
        return Veto(people, things, STARTER_BAR)

    def as_stored(self) -> dict[str, np.ndarray]:
        return {
            "people": self.people.astype(np.float16),
            "things": self.things.astype(np.float16),
            "bar": np.array(self.bar),
        }

    @staticmethod
    def from_stored(arrays: Mapping[str, np.ndarray]) -> "Veto":
        return Veto(arrays["people"].astype(np.float32), arrays["things"].astype(np.float32), float(arrays["bar"]))

    def refuses(self, crops: Embeddings) -> np.ndarray:
        assert crops.parts is not None
        bodies = crops.parts[:, -1]
        return (bodies @ self.people.T).max(axis=1) - (bodies @ self.things.T).max(axis=1) < self.bar
