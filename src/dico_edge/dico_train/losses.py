"""The training objective: equations 8 to 14, with means where the paper sums over slots and blocks."""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, gelu, normalize

from dico_edge.dico_train.distributed import gather
from dico_edge.dico_train.model import Dico, HeadOutput
from dico_edge.scoring import parts
from dico_edge.scoring.bank import entries
from dico_edge.scoring.space import coloured_rows, description_rows

MIN_TEMPERATURE = 0.01
_DECODER_WIDTH = 256


def contrastive(similarity: Tensor, matches: Tensor, temperature: Tensor) -> Tensor:
    """Compute the symmetric InfoNCE loss, averaged over any leading axes. Every pair of one identity is a match."""
    logits, targets = similarity / temperature, matches / matches.sum(dim=1, keepdim=True)
    both = logits.log_softmax(dim=-1) + logits.transpose(-1, -2).log_softmax(dim=-1)
    return -(targets * both).sum(dim=-1).mean()


def part_similarity(image: Tensor, text: Tensor, count: int) -> Tensor:
    """[count, images, texts]: the cosine of each slot, or of each block."""
    left, right = (normalize(side.reshape(len(side), count, -1), dim=-1).transpose(0, 1) for side in (image, text))
    return left @ right.transpose(1, 2)


class TextSlots(NamedTuple):
    slots: Tensor  # [batch, parts, width]
    counts: Tensor  # [batch, parts]
    bank: Tensor  # [entries, width]


class CosineClassifier(nn.Linear):
    """A normalised softmax: each logit is a scaled cosine, so the loss cannot be lowered by growing the features."""

    def __init__(self, width: int, classes: int, scale: float) -> None:
        super().__init__(width, classes, bias=False)
        self.scale = scale

    def forward(self, features: Tensor) -> Tensor:
        return self.scale * normalize(features, dim=-1) @ normalize(self.weight, dim=-1).T


class TokenDecoder(nn.Module):
    """Broadcasts each slot over learned positions; the slots compete to explain each token."""

    def __init__(self, slot_width: int, positions: int, token_width: int) -> None:
        super().__init__()
        self.inward = nn.Linear(slot_width, _DECODER_WIDTH)
        self.positions = nn.Parameter(0.02 * torch.randn(positions, _DECODER_WIDTH))
        self.share, self.outward = nn.Linear(_DECODER_WIDTH, 1, bias=False), nn.Linear(_DECODER_WIDTH, token_width)

    def forward(self, slots: Tensor) -> Tensor:
        hidden = gelu(self.inward(slots.flatten(2))[:, :, None] + self.positions)  # [batch, slots, tokens, hidden]
        return self.outward((self.share(hidden).softmax(dim=1) * hidden).sum(dim=1))


class Objective(nn.Module):
    """The losses, with the layers that only training needs. Negatives are gathered from every process."""

    def __init__(self, model: Dico, identities: int) -> None:
        super().__init__()
        self.settings = settings = model.settings
        width, slot_width = model.backbone.width, settings.blocks * settings.block_width
        self.log_temperatures = nn.Parameter(torch.full((4,), math.log(settings.temperature)))
        classifier: Callable[[int, int], nn.Module] = (
            partial(CosineClassifier, scale=settings.id_scale) if settings.id_scale else nn.Linear
        )
        self.global_classifier = classifier(width, identities) if settings.global_id_loss else None
        self.slot_classifier = classifier(slot_width, identities) if settings.slots and settings.slot_id_loss else None
        self.decoders = nn.ModuleList()
        self.part_log_temperature = (
            nn.Parameter(torch.tensor(-math.log(parts.NATS_PER_COSINE))) if settings.parts else None
        )
        if settings.slots and settings.reconstruction_loss:
            lengths = (math.prod(model.backbone.grid), model.tokenizer.length)
            self.decoders.extend(TokenDecoder(slot_width, length, width) for length in lengths)

    def part_term(self, image: HeadOutput, text: HeadOutput, said: TextSlots, labels: Tensor) -> Tensor:
        """Compute the part slots' loss: a contrastive loss on the same score that a search ranks by."""
        assert image.parts is not None and self.part_log_temperature is not None
        vectors, sentences = (normalize(gather(side.pooled), dim=-1) for side in (image, text))
        phrases = [said.bank[rows] for rows in coloured_rows(entries())]
        people = parts.person_features(
            torch, vectors, gather(image.parts.vectors), said.bank[description_rows(entries())], phrases
        )
        score = parts.whole_level(sentences, people) + parts.part_level(gather(said.slots), gather(said.counts), people)
        if (weight := self.settings.concept_weight) and image.refined and text.refined:
            slots = gather(text.refined.slots), gather(image.refined.slots)
            for count in (self.settings.slots, self.settings.slots * self.settings.blocks):
                score = score + weight * part_similarity(*slots, count).mean(dim=0)
        labels = gather(labels)
        matches = (labels[:, None] == labels).float()
        # From captions to images alone: the scores of different captions are not on one scale.
        logits = score / self.part_log_temperature.exp().clamp(min=MIN_TEMPERATURE)
        return 2 * cross_entropy(logits, matches / matches.sum(dim=1, keepdim=True))

    def terms(self, image: HeadOutput, text: HeadOutput, labels: Tensor) -> dict[str, Tensor]:
        settings, labels = self.settings, gather(labels)
        matches = (labels[:, None] == labels).float()
        temperatures = self.log_temperatures.exp().clamp(min=MIN_TEMPERATURE)
        pooled = [gather(side.pooled) for side in (image, text)]
        whole = part_similarity(pooled[0], pooled[1], 1)[0]
        terms = {"global": contrastive(whole, matches, temperatures[0])}  # (8)
        if self.global_classifier:
            terms["global_id"] = cross_entropy(self.global_classifier(torch.cat(pooled)), labels.repeat(2)) * 2  # (11)
        if image.refined is None or text.refined is None:
            return terms
        slots = [gather(image.refined.slots), gather(text.refined.slots)]
        levels = [whole]
        for name, count, temperature in (
            ("slot", settings.slots, temperatures[1]),  # (9)
            ("block", settings.slots * settings.blocks, temperatures[2]),  # (10)
        ):
            each = part_similarity(slots[0], slots[1], count)
            if settings.query_weighted:
                # Detached, or the loss would be lowered by giving every word to the one slot that matches best.
                shares = gather(text.refined.shares.detach()).repeat_interleave(count // settings.slots, dim=1)
                each = each * settings.slots * shares.T[:, None]
            levels.append(each.mean(dim=0))
            # A loss for each slot, as written, makes every slot describe the whole person.
            terms[name] = contrastive(levels[-1] if settings.pooled else each, matches, temperature)
        terms["joint"] = contrastive(torch.stack(levels).mean(dim=0), matches, temperatures[3])
        if self.slot_classifier:
            logits = self.slot_classifier(torch.cat(slots).flatten(2).flatten(0, 1))
            terms["slot_id"] = cross_entropy(logits, labels.repeat(2).repeat_interleave(settings.slots)) * 2  # (12)
        if self.decoders:
            errors = [_reconstruction(*pair) for pair in zip(self.decoders, (image, text), strict=True)]
            terms["reconstruction"] = errors[0] + errors[1]  # (13)
        return terms

    def total(self, terms: dict[str, Tensor], with_head: bool = True) -> Tensor:
        """Sum the weighted losses (equation 14). Without `with_head`, only the global losses count."""
        weighted = [
            getattr(self.settings, f"{name}_loss") * (with_head or name.startswith("global")) * value
            for name, value in terms.items()
        ]
        return torch.stack(weighted).sum()


def _reconstruction(decoder: nn.Module, side: HeadOutput) -> Tensor:
    assert side.refined is not None
    errors = (decoder(side.refined.slots) - side.refined.tokens.detach()).square().mean(dim=-1)
    mask = torch.ones_like(errors) if side.mask is None else side.mask
    return gather((errors * mask).sum(dim=1)).sum() / gather(mask.sum(dim=1)).sum()
