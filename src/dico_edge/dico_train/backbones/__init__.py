"""Pretrained image and text towers behind one interface."""

from pathlib import Path
from typing import Any

from dico_edge.base.errors import DicoError
from dico_edge.dico_train.backbones.base import Backbone, Pretrained
from dico_edge.dico_train.backbones.repository import ModelFiles, Unsupported
from dico_edge.dico_train.settings import TrainingSettings
from dico_edge.runtime.tokenizer import Tokenizer

_OPEN_CLIP_CONFIG = "open_clip_config.json"
_NOT_TAKEN = {"siglip2": "it is a NaFlex model, whose input has no fixed size"}


def _located(name: str) -> tuple[str, str]:
    """Return the loader for a backbone (open_clip, siglip or clip), and the name that this loader knows it by."""
    if not (is_folder := Path(name).is_dir()):
        if Path(name).exists():
            remedy = "Export an IRRA-style file without --backbone, or open_clip's as ARCHITECTURE:FILE."
            raise Unsupported(name, "it is a file, and a backbone is a name or a folder", remedy)
        if ":" in name or "/" not in name:
            return "open_clip", name
        if name.startswith((".", "/", "~")) or name.count("/") > 1 or Path(name).parent.is_dir():
            raise DicoError(f"There is no folder {name}.")
    source = ModelFiles(name)
    if is_folder and source.file(_OPEN_CLIP_CONFIG):
        return "open_clip", f"local-dir:{name}"
    config = source.settings("config.json")
    if (kind := config.get("model_type")) in ("siglip", "clip"):
        return kind, name
    if not is_folder and source.file(_OPEN_CLIP_CONFIG):
        return "open_clip", f"hf-hub:{name}"
    if not config:
        remedy = "" if is_folder else "Check the name and the network, or give a local folder."
        raise DicoError(f"Cannot load {name}: found neither its config.json nor an {_OPEN_CLIP_CONFIG}.", remedy)
    if kind is None:
        remedy = "If it is a dico-edge checkpoint, give it without --backbone."
        raise Unsupported(name, "its config.json names no model_type", remedy)
    raise Unsupported(name, _NOT_TAKEN.get(kind, f"it is a {kind} model"))


def check_backbone(name: str) -> None:
    """Refuse what its configuration shows to be unsupported, before any weights are fetched."""
    library, name = _located(name)
    if library == "open_clip":
        from dico_edge.dico_train.backbones.clip import described

        described(name, needs_weights=True)


def load_pretrained(name: str, *, needs_weights: bool = False) -> Pretrained:
    """Load a published model. An open_clip architecture with no weights gets random ones, unless `needs_weights`."""
    library, name = _located(name)
    if library == "open_clip":
        from dico_edge.dico_train.backbones.clip import load_clip

        return load_clip(name, needs_weights=needs_weights)
    from dico_edge.dico_train.backbones.from_transformers import load_from_transformers

    return load_from_transformers(ModelFiles(name), library)


def pretrained_backbone(settings: TrainingSettings) -> tuple[Backbone, Tokenizer]:
    found = load_pretrained(settings.backbone)
    return found.adapt(settings), found.tokenizer


def empty_backbone(spec: dict[str, Any], settings: TrainingSettings) -> Backbone:
    """Build the architecture that a checkpoint records, without downloading any weights."""
    if spec["library"] == "open_clip":
        from dico_edge.dico_train.backbones.clip import empty_clip

        return empty_clip(spec, settings)
    from dico_edge.dico_train.backbones.from_transformers import empty_from_transformers

    return empty_from_transformers(spec, settings)
