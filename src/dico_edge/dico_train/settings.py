"""Training settings: a preset, changed by a TOML file, changed by flags."""

import difflib
import math
import sys
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from dico_edge.base.errors import UsageError
from dico_edge.base.tables import read_text

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

STARTER_BACKBONE = "google/siglip-base-patch16-224"
_POSITIVE = ("height", "width", "blocks", "block_width", "prototypes", "steps", "epochs", "temperature", "bank_refresh")


@dataclass(frozen=True)
class TrainingSettings:
    """The settings that docs/training.md explains. The defaults are the `edge` preset's, except `letterbox`."""

    # The model. These are fixed once training has begun.
    backbone: str = STARTER_BACKBONE
    height: int = 224
    width: int = 96
    stride: int = 0  # 0 is the backbone's patch size.
    letterbox: bool = False
    adapter: bool = False
    parts: bool = True
    slots: int = 8  # Of concepts. Changing it to 0 also switches `parts` off, which leaves the global level alone.
    blocks: int = 8
    block_width: int = 256
    prototypes: int = 256
    steps: int = 3
    aligned: bool = True
    bands: bool = True
    anchored: bool = True
    prototype_residual: bool = True

    # The losses. A weight of 0 switches one off.
    global_loss: float = 1.0
    part_loss: float = 1.0
    slot_loss: float = 0.5
    block_loss: float = 0.5
    joint_loss: float = 1.0
    global_id_loss: float = 0.0
    slot_id_loss: float = 0.0
    reconstruction_loss: float = 0.1
    pooled: bool = True
    temperature: float = 0.02
    detach_tokens: bool = False
    head_delay: int = 0
    query_weighted: bool = False
    id_scale: float = 0.0  # 0 classifies the features as they are, with no normalising.
    concept_weight: float = 0.0  # Of each concept level, in the score that the part loss is on.
    fixed_weights: bool = False

    # The run.
    epochs: int = 10
    batch: int = 128
    rate: float = 3e-5
    head_rate: float = 3e-4
    warmup: float = 0.1
    weight_decay: float = 0.02
    frozen: bool = False
    image_layers: int = 0  # The last layers of each tower, which learn even though the backbone is frozen.
    text_layers: int = 0
    token_cache: str = ""  # With none, the tokens are kept in the run's folder until it ends.
    bfloat16: bool = False
    by_image: bool = False
    hard_negatives: int = 0
    bank_refresh: int = 25  # In steps. Encoding the bank again costs about two steps.
    augment: bool = True
    mixed_precision: bool = True
    gradient_checkpointing: bool = False
    seed: int = 0
    workers: int = 4
    train_limit: int = 0
    val_limit: int = 0

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if not isinstance(value, str) and not (
                math.isfinite(value) and value >= 0 and (value or name not in _POSITIVE)
            ):
                raise UsageError(f"The setting {name} cannot be {value}.")
        if self.batch < 2 or self.warmup > 1:
            raise UsageError("The setting batch must be at least 2, and warmup is a share between 0 and 1.")
        last_layers = self.image_layers or self.text_layers
        if last_layers and not self.frozen:
            raise UsageError("The settings image_layers and text_layers need frozen = true. Without it, all learn.")
        if self.frozen and not (self.adapter or self.slots or self.parts or last_layers):
            raise UsageError("With frozen = true, no adapter and no slots there is nothing to train.")


# The settings that shape the model, in the order in which a bundle's fingerprint has always read them.
_FIRST_SHAPE = (
    "height",
    "width",
    "stride",
    "letterbox",
    "adapter",
    "slots",
    "blocks",
    "block_width",
    "prototypes",
    "steps",
    "aligned",
    "bands",
    "anchored",
    "prototype_residual",
)
# Each such setting since format 1, with the value that behaves as a model did before there was a choice.
LATER_SHAPE: dict[str, Any] = {"parts": False}
MODEL_SETTINGS = ("backbone", *_FIRST_SHAPE, *LATER_SHAPE)


def from_stored(stored: Mapping[str, Any]) -> TrainingSettings:
    """Read a checkpoint's settings. One that was added since it was saved takes the value of the old behaviour."""
    return TrainingSettings(**{**LATER_SHAPE, **stored})


def shape_of(settings: TrainingSettings) -> list[Any]:
    """List the settings that go into a model's fingerprint.

    A setting that was added later is listed only when it differs from the old behaviour, so no earlier fingerprint
    changes.
    """
    later = [[name, getattr(settings, name)] for name, old in LATER_SHAPE.items() if getattr(settings, name) != old]
    return [getattr(settings, name) for name in _FIRST_SHAPE] + later


PRESETS = {
    "edge": TrainingSettings(letterbox=True),
    "paper": TrainingSettings(
        backbone="ViT-L-14-quickgelu:openai",
        height=384,
        width=128,
        stride=16,
        parts=False,
        aligned=False,
        bands=False,
        anchored=False,
        prototype_residual=False,
        joint_loss=0.0,
        global_id_loss=1.0,
        slot_id_loss=1.0,
        pooled=False,
        epochs=60,
        rate=3e-6,
        head_rate=6e-5,
        warmup=5 / 60,
    ),
    "cpu": TrainingSettings(
        letterbox=True,
        adapter=True,
        frozen=True,
        augment=False,
        blocks=4,
        block_width=64,
        prototypes=32,
        steps=2,
        reconstruction_loss=0.0,
        temperature=0.04,
        head_rate=5e-4,
        epochs=5,
        workers=0,
    ),
    "finetune": TrainingSettings(
        letterbox=True,
        slots=0,
        frozen=True,
        image_layers=3,
        text_layers=2,
        bfloat16=True,
        by_image=True,
        hard_negatives=3,
        bank_refresh=10,
        augment=False,
        rate=1e-4,
        batch=64,
        epochs=1,
        workers=0,
        val_limit=250,
    ),
}
STARTER = replace(PRESETS["edge"], slots=0)
_CROP_SETTINGS = ("backbone", "height", "width", "stride")


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f"{path} is not valid TOML: {error}") from error


def changed(settings: TrainingSettings, changes: Mapping[str, Any]) -> TrainingSettings:
    """Return the settings with some changes, checked. Values may be text, as `--set` gives them."""
    values: dict[str, Any] = {}
    for key, value in changes.items():
        name = key.strip().lower().replace("-", "_")
        if name not in vars(settings):
            near = difflib.get_close_matches(name, vars(settings), 1)
            raise UsageError(f"There is no setting {key!r}." + (f" Did you mean {near[0]}?" if near else ""))
        kind = type(getattr(TrainingSettings, name))
        try:
            text = str(value).strip()
            values[name] = {"true": True, "false": False}[text.lower()] if kind is bool else kind(text)
        except (KeyError, ValueError) as error:
            wanted = {bool: "true or false", int: "a whole number", float: "a number"}[kind]
            raise UsageError(f"The setting {name} takes {wanted}, not {value!r}.") from error
    if values.get("slots") == 0 and settings.slots:
        values.setdefault("parts", False)
    crop_changes = any(values[name] != getattr(settings, name) for name in _CROP_SETTINGS if name in values)
    if crop_changes and not settings.frozen:
        values.setdefault("letterbox", False)  # It suits the starter's backbone and crop, and most others refuse it.
    return replace(settings, **values)


def preset_named(name: str) -> TrainingSettings:
    if name not in PRESETS:
        raise UsageError(f"Unknown preset {name!r}. Choose {', '.join(PRESETS)}.")
    return PRESETS[name]
