"""Loading a SigLIP or a CLIP with transformers."""

from functools import partial
from typing import Any, NamedTuple

from transformers import CLIPModel, SiglipModel
from transformers.image_utils import OPENAI_CLIP_MEAN, OPENAI_CLIP_STD

from dico_edge.base.errors import DicoError
from dico_edge.dico_train.backbones.base import Backbone, Pretrained, downloading
from dico_edge.dico_train.backbones.repository import ModelFiles, Unsupported
from dico_edge.dico_train.backbones.siglip import Siglip
from dico_edge.dico_train.backbones.transformers_clip import TransformersClip
from dico_edge.dico_train.backbones.vocabularies import transformers_tokenizer
from dico_edge.dico_train.settings import TrainingSettings


class _Family(NamedTuple):
    model: Any
    backbone: Any
    mean: list[float]  # These are for a model that comes with no image processor.
    deviation: list[float]


_FAMILIES = {
    "siglip": _Family(SiglipModel, Siglip, [0.5] * 3, [0.5] * 3),
    "clip": _Family(CLIPModel, TransformersClip, OPENAI_CLIP_MEAN, OPENAI_CLIP_STD),
}


def load_from_transformers(source: ModelFiles, kind: str) -> Pretrained:
    family = _FAMILIES[kind]
    with downloading(source.name):
        config = family.model.config_class.from_pretrained(source.name)
    vision = config.vision_config
    if not getattr(vision, "vision_use_head", True):
        raise Unsupported(source.name, "its image tower has no pooling head")
    tokenizer = transformers_tokenizer(source, config.text_config, lower_case=kind == "siglip")
    statistics = source.pixel_statistics(family.mean, family.deviation)
    with downloading(source.name):
        model, loading = family.model.from_pretrained(source.name, dtype="float32", output_loading_info=True)
    if missing := sorted(name for name in loading["missing_keys"] if not name.startswith("logit_")):
        # transformers would leave them random.
        raise DicoError(f"The weights of {source.name} lack {len(missing)} tensors, such as {missing[0]}.")
    spec = {"library": "transformers", "config": model.config.to_dict()} | statistics
    return Pretrained(partial(family.backbone, model, spec), tokenizer, (vision.image_size,) * 2, vision.patch_size)


def empty_from_transformers(spec: dict[str, Any], settings: TrainingSettings) -> Backbone:
    from transformers.initialization import no_init_weights

    family = _FAMILIES[spec["config"]["model_type"]]
    with downloading("the checkpoint's backbone"), no_init_weights():
        model = family.model(family.model.config_class.from_dict(spec["config"]))
        return family.backbone(model, {"mean": family.mean, "std": family.deviation} | spec, settings)
