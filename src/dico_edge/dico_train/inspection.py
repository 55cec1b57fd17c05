"""The paper's diagnostics as pictures: slot maps, block-to-word weights, block clusters and prototype use."""

import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from matplotlib.figure import Figure

from dico_edge.base.errors import DicoError
from dico_edge.base.progress import in_batches
from dico_edge.datasets.examples import Example, spread
from dico_edge.dico_train.model import Dico
from dico_edge.dico_train.results import Inspection
from dico_edge.dico_train.slots import Reader, Refined
from dico_edge.imaging.pictures import read_picture
from dico_edge.imaging.resizing import lit, resize
from dico_edge.scoring.score import slot_cosine, unit

log = logging.getLogger(__name__)
COLLAPSED_COSINE = 0.9  # Slots have collapsed into one when the mean cosine between those of a crop is over this.
IMAGES, SHOWN = 96, 4


def _refined(model: Dico, crops: Sequence[np.ndarray]) -> Refined:
    refined = model.head(model.image_features(model.pixels(crops))).refined
    assert refined is not None
    return refined


def _slot_maps(model: Dico, crops: list[np.ndarray]) -> Figure:
    attention = _refined(model, crops).attention.cpu().numpy()
    figure = Figure((1.1 * (attention.shape[1] + 1), 2.5 * len(crops)), layout="constrained")
    for row, crop, maps in zip(
        figure.subplots(len(crops), attention.shape[1] + 1, squeeze=False), crops, attention, strict=True
    ):
        crop = resize(crop, 224, 96)
        views = [crop, *(lit(crop, (weights / weights.max()).reshape(model.backbone.grid)) for weights in maps)]
        for slot, (axes, view) in enumerate(zip(row, views, strict=True)):
            axes.imshow(view)
            axes.set_title(f"slot {slot}" if slot else "crop", fontsize=9)
            axes.axis("off")
    return figure


def _words(model: Dico, captions: list[str]) -> Figure:
    """Plot how much each slot and each block attends to each word.

    A block's weight on a word is the slots' attention to that word, times how well the word's value agrees with that
    block of each slot.
    """
    assert model.concepts is not None
    reader, settings = model.concepts.readers[1], model.settings
    assert isinstance(reader, Reader)
    figure = Figure((13, 3.2 * len(captions)), layout="constrained")
    for row, caption in zip(figure.subplots(len(captions), 2, squeeze=False), captions, strict=True):
        ids, lengths = model.tokens([caption])
        refined = model.head(model.text_features(ids, lengths), lengths).refined
        assert refined is not None
        attention, slots = refined.attention[0].cpu().numpy(), refined.slots[0].cpu().numpy()
        values = (refined.tokens[0] @ reader.v).cpu().numpy().reshape(-1, settings.blocks, settings.block_width)
        by_block = np.einsum("kn,nmc,kmc->mn", attention, values, unit(slots)).clip(min=0)
        words = model.tokenizer.words(caption)[:28]
        for axes, name, weights in zip(row, ("slot", "block"), (attention, by_block), strict=True):
            by_word = np.stack([weights[:, places].sum(axis=1) for _, places in words], axis=1)
            axes.imshow(by_word / np.maximum(by_word.max(axis=1, keepdims=True), 1e-9), aspect="auto", vmin=0)
            axes.set_xticks(range(len(words)), [word for word, _ in words], rotation=60, ha="right", parse_math=False)
            axes.set_yticks(range(len(weights)), [f"{name} {number + 1}" for number in range(len(weights))])
    return figure


def _clusters(slots: np.ndarray) -> Figure:
    blocks = unit(slots).reshape(-1, slots.shape[-1])
    centred = blocks - blocks.mean(axis=0)
    points = centred @ np.linalg.svd(centred, full_matrices=False)[2][:2].T
    figure = Figure((7, 6), layout="constrained")
    axes = figure.subplots()
    for block in range(slots.shape[2]):
        own = points[block :: slots.shape[2]]
        axes.scatter(own[:, 0], own[:, 1], s=6, alpha=0.6, label=f"block {block + 1}")
    axes.set_title("Concept blocks, on their first two principal components")
    axes.legend(markerscale=3)
    return figure


def _prototypes(use: np.ndarray) -> Figure:
    figure = Figure((10, 3.5), layout="constrained")
    axes = figure.subplots()
    figure.colorbar(
        axes.imshow(use * use.shape[1], aspect="auto", vmin=0, interpolation="none"), label="times an even share"
    )
    axes.set_yticks(range(len(use)), [f"block {number + 1}" for number in range(len(use))])
    axes.set(title="Mean use of each prototype", xlabel="prototype")
    return figure


@torch.no_grad()
def inspect_model(model: Dico, examples: Sequence[Example], out: Path) -> Inspection:
    if model.concepts is None:
        raise DicoError("This checkpoint was trained with --no-slots, so it has no slots to inspect.")
    chosen = spread(examples, IMAGES)
    crops = [read_picture(example.image) for example in chosen]
    parts = [_refined(model, batch) for batch in in_batches(crops, 8, "Inspecting", "images")]
    slots = torch.cat([part.slots for part in parts]).cpu().numpy()
    use = torch.cat([part.prototype_use for part in parts], dim=1).mean(dim=1).cpu().numpy()
    shown = list({example.identity: place for place, example in enumerate(chosen)}.values())[:SHOWN]
    figures = {
        "slot_maps": _slot_maps(model, [crops[place] for place in shown]),
        "block_words": _words(model, [chosen[place].captions[0] for place in shown]),
        "block_clusters": _clusters(slots),
        "prototype_use": _prototypes(use),
    }
    out.mkdir(parents=True, exist_ok=True)
    for name, figure in figures.items():
        figure.savefig(out / f"{name}.png", dpi=100)
    cosine = slot_cosine(slots)
    if cosine > COLLAPSED_COSINE:
        log.warning(
            "The slots have collapsed into one: their mean cosine is %.2f. Set bands, anchored and pooled.", cosine
        )
    return {
        "pictures": [str(out / f"{name}.png") for name in figures],
        "slot_cosine": round(cosine, 3),
        "collapsed": cosine > COLLAPSED_COSINE,
        "prototypes_used": round(float((use > 0.1 / use.shape[1]).mean()), 3),
    }
