"""Whatever a user names as the model to export, as a DiCo."""

from dataclasses import dataclass, replace
from pathlib import Path

from dico_edge.base.files import PathLike
from dico_edge.dico_train.checkpoint import SAMPLES, Fitted, load_checkpoint
from dico_edge.dico_train.model import Dico
from dico_edge.dico_train.settings import STARTER


@dataclass(frozen=True)
class NamedEncoder:
    name: str
    model: Dico
    fitted: Fitted
    samples: Path | None = None  # Captioned crops that came with it, to calibrate on.
    is_starter: bool = False


def load_encoder(checkpoint: PathLike | None, backbone: str | None, *, parts: bool = True) -> NamedEncoder:
    """With neither a checkpoint nor a backbone, the starter."""
    if checkpoint:
        samples = Path(checkpoint, SAMPLES)
        model, fitted = load_checkpoint(checkpoint)
        return NamedEncoder(Path(checkpoint).resolve().name, model, fitted, samples if samples.is_dir() else None)
    model = Dico.pretrained(replace(STARTER, parts=parts, backbone=backbone or STARTER.backbone))
    return NamedEncoder(backbone or "starter", model, Fitted.untrained(model.settings), is_starter=not backbone)
