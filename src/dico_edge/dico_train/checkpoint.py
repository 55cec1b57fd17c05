"""The checkpoint format: a folder with config.json, tokenizer.json and model.safetensors."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from dico_edge.base.errors import DicoError, check_format
from dico_edge.base.files import PathLike, new_file, read_json, write_file, write_json
from dico_edge.dico_train.backbones import empty_backbone
from dico_edge.dico_train.model import Dico
from dico_edge.dico_train.settings import TrainingSettings, from_stored
from dico_edge.runtime.tokenizer import Tokenizer
from dico_edge.scoring.strength import STARTER_STRENGTH
from dico_edge.scoring.thresholds import STARTER_THRESHOLDS, STARTER_WEIGHTS

FORMAT = 2
CONFIG, TOKENIZER, WEIGHTS, SAMPLES = "config.json", "tokenizer.json", "model.safetensors", "samples"


@dataclass(frozen=True)
class Fitted:
    """The levels' weights and strength thresholds that validation chose.

    They are stored inside the weights file, so that the two always change together.
    """

    epoch: int = 0
    score_weights: list[float] = field(default_factory=lambda: [1.0, 0.0, 0.0])
    strength: dict[str, list[float]] = field(default_factory=STARTER_STRENGTH.copy)
    validation: Mapping[str, Any] = field(default_factory=dict)

    @staticmethod
    def untrained(settings: TrainingSettings) -> "Fitted":
        if settings.parts:
            return Fitted(score_weights=list(STARTER_WEIGHTS), strength=dict(STARTER_THRESHOLDS))
        return Fitted()


def write_tensors(path: Path, tensors: dict[str, Tensor], facts: dict[str, Any]) -> None:
    plain = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    try:
        with new_file(path) as scratch:
            save_file(plain, scratch, {"facts": json.dumps(facts)})
    except SafetensorError as error:
        raise DicoError(f"Cannot write {path}: {error}") from error


def read_tensors(path: Path, *, only_facts: bool = False) -> tuple[dict[str, Tensor], dict[str, Any]]:
    try:
        with safe_open(path, "pt") as file:
            names = [] if only_facts else file.keys()
            return {name: file.get_tensor(name) for name in names}, json.loads(file.metadata()["facts"])
    except (SafetensorError, OSError, KeyError, TypeError) as error:
        raise DicoError(f"{path} is missing or damaged: {error}") from error


def save_description(folder: Path, model: Dico, start_from: Path | None = None) -> None:
    """Save all but the weights. Until there are any, `start_from` notes where a resumed run is to find them."""
    tokenizer = model.tokenizer
    write_file(folder / TOKENIZER, tokenizer.definition.encode())
    config = {"format": FORMAT, "settings": asdict(model.settings), "backbone": model.backbone.spec}
    if start_from:
        config["start_from"] = str(start_from.absolute())
    write_json(folder / CONFIG, config | {"text_length": tokenizer.length, "pad_id": tokenizer.pad_id})


def save_weights(folder: Path, model: Dico, fitted: Fitted) -> None:
    write_tensors(folder / WEIGHTS, model.state_dict(), asdict(fitted))


def read_config(folder: Path) -> dict[str, Any]:
    if not (folder / CONFIG).is_file():
        remedy = "Give the folder that `train --out` made, or a published model with --backbone."
        raise DicoError(f"{folder} is not a checkpoint: it has no {CONFIG}", remedy)
    config = read_json(folder / CONFIG)
    if not isinstance(config, dict) or "format" not in config:
        raise DicoError(f"{folder} is not a dico-edge checkpoint. Give a published model with --backbone.")
    check_format("checkpoint", folder, config["format"], FORMAT)
    return config


def load_checkpoint(path: PathLike, settings: TrainingSettings | None = None) -> tuple[Dico, Fitted]:
    """Load a checkpoint, with no data set, network or pickle. `settings` replaces the stored ones, to train further."""
    folder = Path(path)
    config = read_config(folder)
    settings = settings or from_stored(config["settings"])
    tensors, facts = read_tensors(folder / WEIGHTS)
    tokenizer = Tokenizer((folder / TOKENIZER).read_text("utf-8"), config["text_length"], config["pad_id"])
    model = Dico(empty_backbone(config["backbone"], settings), tokenizer, settings)
    try:
        model.load_state_dict(tensors)
    except RuntimeError as error:
        raise DicoError(f"The weights in {folder} do not fit its {CONFIG}: {str(error)[:400]}") from error
    return model.eval(), Fitted(**facts)
