"""Whatever a user names as the model to export, as a DiCo."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from dico_edge.base.errors import DicoError, UsageError
from dico_edge.base.files import PathLike
from dico_edge.datasets.evaluation import Retrieval
from dico_edge.datasets.examples import spread
from dico_edge.datasets.reading import check_images, find_list, read_dataset
from dico_edge.dico_train.checkpoint import SAMPLES, Fitted, load_checkpoint
from dico_edge.dico_train.model import Dico
from dico_edge.dico_train.settings import STARTER
from dico_edge.export.starter import STARTER_NAME
from dico_edge.scoring.strength import BORROWED, STARTER_STRENGTH, is_borrowed
from dico_edge.scoring.thresholds import LEAST_IDENTITIES

log = logging.getLogger(__name__)
FITTED_CROPS = 600  # The most validation crops that strength is fitted on.


@dataclass(frozen=True)
class NamedEncoder:
    name: str
    model: Dico
    fitted: Fitted
    samples: Path | None = None  # Captioned crops that came with it, to calibrate on.


def _own(name: str) -> str:
    return f"{name} (not the built-in one)" if name == STARTER_NAME else name


def _brought(name: str, model: Dico) -> NamedEncoder:
    """A model from elsewhere, for which nobody has measured what a strong match is."""
    starters = Fitted.untrained(model.settings)
    return NamedEncoder(_own(name), model, replace(starters, strength=starters.strength | {BORROWED: [1.0]}))


def load_encoder(checkpoint: PathLike | None, backbone: str | None) -> NamedEncoder:
    """`checkpoint` is train's folder or an IRRA-style file. With neither it nor a backbone, the starter."""
    if checkpoint and backbone is not None:
        raise UsageError("Give a checkpoint or --backbone, not both.")
    if checkpoint:
        path, samples = Path(checkpoint), Path(checkpoint, SAMPLES)
        if path.is_file():
            from dico_edge.dico_train.irra import load_irra

            return _brought(path.name, load_irra(path))
        if not path.exists():
            raise DicoError(f"There is no checkpoint at {path}", "Give a published model's name with --backbone.")
        model, fitted = load_checkpoint(path)
        return NamedEncoder(_own(path.resolve().name), model, fitted, samples if samples.is_dir() else None)
    if backbone in (None, STARTER.backbone):
        model = Dico.pretrained(STARTER)
        return NamedEncoder(STARTER_NAME, model, Fitted.untrained(model.settings))
    if not backbone:
        raise UsageError("--backbone is empty. Give a model's name or folder.")
    return _brought(Path(backbone).resolve().name if Path(backbone).is_dir() else backbone, Dico.untrained(backbone))


def with_strength(encoder: NamedEncoder, calibration: Sequence[Path]) -> NamedEncoder:
    """A model from elsewhere gets its own bar for a strong match, if `calibration` has captioned people enough."""
    if not is_borrowed(encoder.fitted.strength):
        return encoder
    examples = [example for path in calibration if find_list(path) for example in read_dataset(path)]
    held_out = spread([example for example in examples if example.split == "val"], FITTED_CROPS)
    if (people := len({example.identity for example in held_out})) < LEAST_IDENTITIES:
        log.warning(
            "Strength is not calibrated for %s, so strong matches, alerts and the linking of people use the starter's "
            "bars. To fit its own, give --calib a data set with %d or more identities in its validation split%s.",
            encoder.name,
            LEAST_IDENTITIES,
            f"; this has {people}" if examples else "",
        )
        return encoder
    check_images(held_out)
    model, start = encoder.model.for_inference(), Fitted.untrained(encoder.model.settings)
    found = Retrieval.encode(model, model.scorer(start.score_weights, start.strength), held_out).with_fitted_strength()
    log.info("Fitted the bar for a strong match on %d crops of %d people.", len(held_out), people)
    strength = {name: list(figures) for name, figures in found.scorer.strength.items()}
    if strength.get("picture") == STARTER_STRENGTH["picture"]:
        log.warning("Too few of them have two pictures, so the bar for a search by picture is still the starter's.")
    return replace(encoder, fitted=replace(start, strength=strength))
