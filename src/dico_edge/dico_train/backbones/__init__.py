"""Pretrained image and text towers behind one interface."""

from pathlib import Path
from typing import Any

from dico_edge.dico_train.backbones.base import Backbone
from dico_edge.dico_train.settings import Settings
from dico_edge.runtime.tokenizer import Tokenizer


def pretrained_backbone(settings: Settings) -> tuple[Backbone, Tokenizer]:
    """`ARCH:TAG`, `hf-hub:NAME` and a folder with open_clip_config.json are open_clip's; the rest is SigLIP."""
    name = settings.backbone
    if (Path(name) / "open_clip_config.json").is_file() or (
        not Path(name).is_dir() and (":" in name or "/" not in name)
    ):
        from dico_edge.dico_train.backbones.clip import load_clip

        return load_clip(settings)
    from dico_edge.dico_train.backbones.siglip import load_siglip

    return load_siglip(settings)


def empty_backbone(spec: dict[str, Any], settings: Settings) -> Backbone:
    """The architecture that a checkpoint records, with no download."""
    if spec["library"] == "open_clip":
        from dico_edge.dico_train.backbones.clip import empty_clip

        return empty_clip(spec, settings)
    from dico_edge.dico_train.backbones.siglip import empty_siglip

    return empty_siglip(spec, settings)
