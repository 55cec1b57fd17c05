"""Whether training the slots pays: the `cpu` preset against --no-slots and the starter, on the test split.

python -m benchmarks.training DATASET --train-limit 700 --val-limit 250 --test-limit 500
"""

import tempfile
from collections.abc import Callable
from pathlib import Path
from unittest.mock import patch

import torch
import typer
from torch import Tensor

import dico_edge
from dico_edge.dico_train.backbones.base import Features
from dico_edge.dico_train.backbones.siglip import Siglip

SEEDS = (0, 1)


def remembering(tower: Callable[..., Features]) -> Callable[..., Features]:
    """The backbone is frozen and the same in every run, so each input goes through it once."""
    known: dict[bytes, list[Tensor | None]] = {}

    def run(backbone: Siglip, *arguments: Tensor | bool) -> Features:
        *inputs, want_tokens = arguments
        keys = [row.cpu().numpy().tobytes() for row in inputs[0]]
        if new := [row for row, key in enumerate(keys) if key not in known]:
            found = tower(backbone, *(each[new] for each in inputs), True)
            for place, row in enumerate(new):
                known[keys[row]] = [None if part is None else part[place].half() for part in found]
        columns = zip(*(known[key] for key in keys), strict=True)
        features = Features(*(None if column[0] is None else torch.stack(column).float() for column in columns))
        return features if want_tokens else features._replace(tokens=None)

    return run


def main(dataset: Path, train_limit: int = 700, val_limit: int = 250, test_limit: int = 500) -> None:
    limits = {"train_limit": train_limit, "val_limit": val_limit}
    # With no learning and one epoch, what is kept is the starter.
    runs = {"starter": {"epochs": 1, "rate": 0, "head_rate": 0, "train_limit": 2, "slots": 0, "parts": True}}
    for seed in SEEDS:
        runs |= {f"cpu, seed {seed}": {"seed": seed}, f"cpu --no-slots, seed {seed}": {"seed": seed, "slots": 0}}
    with patch.multiple(Siglip, image=remembering(Siglip.image), text=remembering(Siglip.text)):
        for name, settings in runs.items():
            with tempfile.TemporaryDirectory(prefix="dico-edge-") as work:
                best = dico_edge.train(dataset, Path(work, "run"), preset="cpu", settings=limits | settings)["best"]
                found = dico_edge.evaluate(Path(work, "run"), dataset, limit=test_limit)
            levels = ", ".join(f"{level} {figures['map']:.1f}" for level, figures in found["levels"].items())
            print(
                f"{name}: R@1 {found['r1']:.1f}, mAP {found['map']:.1f} ({levels}); by picture "
                f"{found['pictures']['map']:.1f}; epoch {best['epoch']}, weights {best['score_weights']}",
                flush=True,
            )


if __name__ == "__main__":
    typer.run(main)
