"""A bundle's recipes with the gate's report on them, and the file in which the starter's are shipped."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from dico_edge.calib.recipe import Recipe

STARTER_CALIBRATION = Path(__file__).with_name("starter.npz")  # scripts/calibrate_starter.py makes it.


@dataclass(frozen=True)
class Calibration:
    recipes: dict[str, Recipe]  # By role.
    report: dict[str, Any]

    def save(self, path: Path) -> None:
        arrays: dict[str, Any] = {"report": np.frombuffer(json.dumps(self.report).encode(), np.uint8)}
        for role, recipe in self.recipes.items():
            arrays |= {f"{role}/{name}": value for name, value in recipe.as_stored().items()}
        np.savez_compressed(path, **arrays)

    @staticmethod
    def load(path: Path) -> "Calibration":
        roles: dict[str, dict[str, np.ndarray]] = {}
        with np.load(path, allow_pickle=False) as archive:
            for role, _, name in (key.partition("/") for key in archive if key != "report"):
                roles.setdefault(role, {})[name] = archive[f"{role}/{name}"]
            report = json.loads(archive["report"].tobytes())
        return Calibration({role: Recipe.from_stored(stored) for role, stored in roles.items()}, report)

    def without(self, role: str, fault: str) -> "Calibration":
        """Return a copy in which one graph stays float, with `fault` as the reason in the report."""
        graphs = self.report["graphs"] | {role: {"passed": False, "fault": fault}}
        recipes = {name: recipe for name, recipe in self.recipes.items() if name != role}
        return Calibration(recipes, self.report | {"graphs": graphs})
