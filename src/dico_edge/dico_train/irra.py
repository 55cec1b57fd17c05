"""IRRA-style checkpoints: a fine-tuned OpenAI CLIP under `base_model.`, beside layers that only training uses."""

import logging
import re
import zipfile
from argparse import Namespace
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from pickle import UnpicklingError
from typing import Any

import open_clip
import torch
import yaml
from safetensors.torch import load_file
from torch import Tensor

from dico_edge.base.errors import DicoError
from dico_edge.dico_train.backbones.clip import empty_clip
from dico_edge.dico_train.backbones.repository import Unsupported
from dico_edge.dico_train.backbones.vocabularies import portable_tokenizer
from dico_edge.dico_train.model import Dico
from dico_edge.dico_train.settings import STARTER, TrainingSettings, changed

log = logging.getLogger(__name__)
PREFIX = "base_model."
OPTIONS = "configs.yaml"  # IRRA writes a run's options beside its checkpoint.
HEAD_WIDTH = 64  # No tensor shows it, and OpenAI's code fixes it.
_USUAL_CROPS = ((384, 128), (256, 128), (224, 224), (384, 192), (336, 336))
_USUAL_STRIDES = (16, 14, 12, 8)
_FOR_TRAINING = {
    "the identity classifier": ("classifier",),
    "the cross-attention": ("cross_attn", "cross_modal_transformer", "ln_pre_t", "ln_pre_i", "ln_post"),
    "the MLM head": ("mlm_head",),
    "the temperature": ("logit_scale",),
}
_NOT_WEIGHTS = ("logit_scale", "input_resolution", "context_length", "vocab_size")
_REMEDY = "An IRRA-style file holds a CLIP with a ViT under base_model. For other models, see `export --backbone`."


class _Unread:
    """Stands in for the NumPy values, such as a best score, that lie beside the weights."""

    def __init__(self, *_: object) -> None: ...

    def __setstate__(self, _: object) -> None: ...


def _harmless() -> list[Any]:
    makers = [f"numpy.{core}.multiarray.{name}" for core in ("core", "_core") for name in ("scalar", "_reconstruct")]
    return [Namespace, *((_Unread, name) for name in ("numpy.dtype", "numpy.ndarray", *makers))]


def _read(path: Path) -> Any:
    """Read a checkpoint safely. PyTorch's restricted unpickler builds tensors and plain data, and runs no code."""
    path.open("rb").close()  # So that a file that cannot be opened is not called damaged.
    try:
        if path.suffix == ".safetensors":
            return load_file(path)
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                if any(name.endswith("/constants.pkl") for name in archive.namelist()):
                    raise UnpicklingError("GLOBAL TorchScript")
        with torch.serialization.safe_globals(_harmless()):
            return torch.load(path, "cpu", weights_only=True)
    except Exception as error:  # A damaged pickle may raise anything.
        if isinstance(error, UnpicklingError) and (code := re.search(r"GLOBAL ([\w.]+)", str(error))):
            remedy = 'Where you trust it, save its weights alone: torch.save({"model": model.state_dict()}, FILE).'
            raise DicoError(f"{path} holds code ({code[1]}) as well as data. It was not run", remedy) from None
        raise DicoError(f"{path} is damaged, or is not a PyTorch checkpoint of weights alone.") from error


def _weights_in(content: Any, path: Path) -> tuple[dict[str, Tensor], list[str]]:
    """Return a checkpoint's weights, and the names of the other entries beside them.

    The prefixes that DataParallel and torch.compile add to the weights' names are removed.
    """
    if not isinstance(content, Mapping):
        raise Unsupported(path, f"it holds a {type(content).__name__}, not named weights", _REMEDY)
    key = next((key for key in ("model", "state_dict") if isinstance(content.get(key), Mapping)), None)
    tensors = {name: value for name, value in (content[key] if key else content).items() if isinstance(value, Tensor)}
    beside = [str(name) for name in content if name != key and name not in tensors]
    return {re.sub(r"^((module|_orig_mod)\.)+", "", str(name)): value for name, value in tensors.items()}, beside


def _stated_crop(path: Path) -> dict[str, Any]:
    if not (options := path.with_name(OPTIONS)).is_file():
        return {}
    try:
        stated = yaml.load(options.read_bytes(), yaml.BaseLoader)  # Only text, lists and maps, whatever the tags say.
        stated = stated.get("dictitems", stated)
        if "img_size" not in stated:
            return {}
        height, width = stated["img_size"]
        return {"height": int(height), "width": int(width), "stride": int(stated.get("stride_size", 0))}
    except (yaml.YAMLError, AttributeError, TypeError, ValueError) as error:
        raise DicoError(
            f"Cannot read {options}", "It should be like: {img_size: [384, 128], stride_size: 16}"
        ) from error


def _likely_crops(patches: int, patch: int) -> Iterator[dict[str, int]]:
    for stride in (patch, *_USUAL_STRIDES):
        yield from ({"height": height, "width": width, "stride": stride} for height, width in _USUAL_CROPS)
    for tallness in (3, 2, 1):
        side = max(round((patches / tallness) ** 0.5), 1) * patch
        yield {"height": tallness * side, "width": side, "stride": patch}


def _settings(path: Path, patches: int, patch: int) -> TrainingSettings:
    """Work out the crop's size and stride. The tensors give only the number of patches."""
    stated = _stated_crop(path)
    for crop in [stated] if stated else _likely_crops(patches, patch):
        settings = changed(replace(STARTER, backbone=path.name, letterbox=False, parts=False), crop)
        stride = settings.stride or patch
        if ((settings.height - patch) // stride + 1) * ((settings.width - patch) // stride + 1) == patches:
            source = (
                f"as {OPTIONS} says" if stated else f"going by its {patches} positions; {OPTIONS} may say otherwise"
            )
            log.info(
                "%s takes crops of %dx%d at stride %d, %s.", path.name, crop["height"], crop["width"], stride, source
            )
            return settings
    fault = f"the crop in {OPTIONS} does not give" if stated else "no usual crop gives"
    remedy = f"Write its own in {path.with_name(OPTIONS)}, like: {{img_size: [384, 128], stride_size: 16}}"
    raise DicoError(f"{path} has positions for {patches} patches of {patch} pixels, which {fault}", remedy)


def _tower(weights: Mapping[str, Tensor], prefix: str) -> dict[str, Any]:
    hidden, width = weights[f"{prefix}transformer.resblocks.0.mlp.c_fc.weight"].shape
    blocks = {found[1] for name in weights if (found := re.match(rf"{prefix}transformer\.resblocks\.(\d+)", name))}
    return {"width": width, "layers": len(blocks), "mlp_ratio": (hidden + 0.5) / width}  # open_clip rounds it down.


def _architecture(weights: Mapping[str, Tensor], path: Path) -> tuple[dict[str, Any], TrainingSettings]:
    """Infer the architecture from the tensors, as an open_clip configuration and the crop's settings."""
    patch = weights["visual.conv1.weight"].shape[-1]
    vision, text = _tower(weights, "visual."), _tower(weights, "")
    for tower in (vision, text):
        if tower["width"] > HEAD_WIDTH and tower["width"] % HEAD_WIDTH:
            raise Unsupported(path, f"a width of {tower['width']} is not whole heads of {HEAD_WIDTH}", _REMEDY)
    settings = _settings(path, len(weights["visual.positional_embedding"]) - 1, patch)
    # The size at which open_clip makes a position table of this grid, since it knows no stride.
    size = [((side - patch) // (settings.stride or patch) + 1) * patch for side in (settings.height, settings.width)]
    vision |= {"image_size": size, "patch_size": patch, "head_width": min(vision["width"], HEAD_WIDTH)}
    text |= {"context_length": len(weights["positional_embedding"]), "heads": max(text["width"] // HEAD_WIDTH, 1)}
    text |= {"vocab_size": len(weights["token_embedding.weight"])}
    width = weights["text_projection"].shape[-1]
    return {"embed_dim": width, "quick_gelu": True, "vision_cfg": vision, "text_cfg": text}, settings


def _say_what_was_dropped(path: Path, layers: set[str], beside: list[str]) -> None:
    known = [what for what, names in _FOR_TRAINING.items() if layers.intersection(names)]
    dropped = ", ".join([*known, *(f"the {name}" for name in beside)]) or "nothing"
    log.info("Kept the image and text towers of %s. Dropped, as only training uses them: %s.", path.name, dropped)
    if unknown := sorted(layers.difference(*_FOR_TRAINING.values())):
        log.warning(
            "Also dropped, and not IRRA's: %s. If the model's own score uses them, as RDE's does its token selection, "
            "it will rank worse than was published. Check it with `dico-edge eval`.",
            ", ".join(unknown),
        )


def _check_fit(path: Path, weights: Mapping[str, Tensor], expected: Mapping[str, Tensor]) -> None:
    if extra := sorted(weights.keys() - expected.keys()):
        raise Unsupported(path, f"its towers have weights that CLIP has not, such as {PREFIX}{extra[0]}", _REMEDY)
    for name, tensor in expected.items():
        if weights[name].shape != tensor.shape:
            shapes = f"{list(weights[name].shape)}, where the others call for {list(tensor.shape)}"
            raise Unsupported(path, f"{PREFIX}{name} is {shapes}", _REMEDY)
        if not weights[name].is_floating_point() or not weights[name].isfinite().all():
            raise DicoError(f"{path} is damaged: {PREFIX}{name} is not all finite floats.")


def load_irra(path: Path) -> Dico:
    """Load an IRRA-style checkpoint. It gets no part slots, so its score is the cosine that it was trained with."""
    tensors, beside = _weights_in(_read(path), path)
    weights = {name.removeprefix(PREFIX): value for name, value in tensors.items() if name.startswith(PREFIX)}
    weights = {name: value for name, value in weights.items() if name not in _NOT_WEIGHTS}
    if not weights:
        held = ", ".join(list(dict.fromkeys(name.partition(".")[0] for name in [*tensors, *beside]))[:6]) or "nothing"
        raise Unsupported(path, f"it has no weights named {PREFIX}*, only {held}", _REMEDY)
    if any(name.startswith("visual.layer1.") for name in weights):
        raise Unsupported(path, "its image tower is a ResNet", _REMEDY)
    try:
        config, settings = _architecture(weights, path)
        vocabulary = open_clip.SimpleTokenizer(context_length=config["text_cfg"]["context_length"])
        if (size := config["text_cfg"]["vocab_size"]) < vocabulary.vocab_size:
            raise Unsupported(path, f"it knows {size:,} tokens, not CLIP's {vocabulary.vocab_size:,}", _REMEDY)
        statistics = {"mean": list(open_clip.OPENAI_DATASET_MEAN), "std": list(open_clip.OPENAI_DATASET_STD)}
        backbone = empty_clip({"library": "open_clip", "config": config} | statistics, settings)
        expected = backbone.vision.state_dict(prefix="visual.") | backbone.words.state_dict()
        _check_fit(path, weights, expected)
    except KeyError as error:
        raise Unsupported(path, f"it lacks {PREFIX}{error.args[0]}", _REMEDY) from error
    for name, tensor in expected.items():
        tensor.copy_(weights[name])
    _say_what_was_dropped(path, {name.partition(".")[0] for name in tensors if not name.startswith(PREFIX)}, beside)
    return Dico(backbone, portable_tokenizer(vocabulary), settings).eval()
