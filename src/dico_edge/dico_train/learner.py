"""One optimisation step, and the state that a resumed run needs to take the next."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from dico_edge.dico_train.backbones.base import Features
from dico_edge.dico_train.batches import Pairs
from dico_edge.dico_train.caching.towers import last_layers
from dico_edge.dico_train.distributed import world_size
from dico_edge.dico_train.losses import Objective, TextSlots
from dico_edge.dico_train.model import Dico
from dico_edge.scoring.phrasing import SlotRecipe

MAX_GRADIENT_NORM = 5.0


class Network(nn.Module):
    """The model with its objective, as one module for DistributedDataParallel."""

    def __init__(self, model: Dico, identities: int) -> None:
        super().__init__()
        self.model, self.objective = model, Objective(model, identities)

    def forward(self, pairs: Pairs, with_head: bool = True) -> tuple[Tensor, dict[str, Tensor]]:
        model, device = self.model, self.model.device
        image, text, prompts = pairs.image, pairs.text, pairs.prompts
        halved = model.settings.mixed_precision if device.type == "cuda" else model.uses_bfloat16
        with torch.autocast(device.type, half_type(device), halved):
            image = image if isinstance(image, Features) else model.image_features(image)
            text = text if isinstance(text, Features) else model.text_features(text, pairs.lengths)
            if prompts is None and pairs.recipe and pairs.recipe.prompts:
                prompts = model.pooled_texts(pairs.recipe.prompts)
        seen, said = model.head(image), model.head(text, pairs.lengths)
        if pairs.image_rows is not None:
            seen = seen.repeated(pairs.image_rows)
        terms = self.objective.terms(seen, said, pairs.labels)
        if pairs.recipe:
            terms["part"] = self.objective.part_term(seen, said, self._text_slots(pairs.recipe, prompts), pairs.labels)
        return self.objective.total(terms, with_head), {name: term.detach() for name, term in terms.items()}

    def _text_slots(self, recipe: SlotRecipe, prompts: Tensor | None) -> TextSlots:
        bank = self.model.text_vectors(self.model.bank())
        table = bank if prompts is None else torch.cat([bank, self.model.text_vectors(prompts)])
        weights = torch.from_numpy(recipe.weights).to(table.device)
        return TextSlots(weights @ table, weights.sum(dim=2), bank)


def half_type(device: torch.device) -> torch.dtype:
    old_gpu = device.type == "cuda" and not torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.float16 if old_gpu else torch.bfloat16


@contextmanager
def tensor_cores() -> Iterator[None]:
    """Let a GPU multiply FP32 matrices in TF32, which has FP32's range, so the head still cannot overflow."""
    before = torch.get_float32_matmul_precision()
    torch.set_float32_matmul_precision("high")
    try:
        yield
    finally:
        torch.set_float32_matmul_precision(before)


class Learner:
    """The optimiser, its learning-rate schedule and the gradient scaler."""

    def __init__(self, model: Dico, identities: int, total_steps: int) -> None:
        self.settings = settings = model.settings
        model.backbone.requires_grad_(not settings.frozen)
        for module in last_layers(model):
            module.requires_grad_()
        if settings.gradient_checkpointing and not settings.frozen:
            model.backbone.checkpoint_gradients()
        self.network = Network(model, identities).to(model.device)
        self._run: nn.Module = self.network
        if world_size() > 1:
            self._run = DistributedDataParallel(self.network, find_unused_parameters=True)
        # The global adapters change the space that the part slots work in, so with part slots they take the lower rate.
        slow = ("model.backbone.", "model.adapters.") if settings.parts else ("model.backbone.",)
        groups: dict[tuple[float, float], list[Tensor]] = {}
        for name, weight in self.network.named_parameters():
            if weight.requires_grad:
                rate = settings.rate if name.startswith(slow) else settings.head_rate
                decay = settings.weight_decay if weight.ndim > 1 and not name.endswith(("bias", "initial")) else 0.0
                groups.setdefault((rate, decay), []).append(weight)
        self._rates = [rate for rate, _ in groups]
        self._optimizer = torch.optim.AdamW(
            [{"params": group, "weight_decay": key[1]} for key, group in groups.items()],
            fused=model.device.type == "cuda" or bool(last_layers(model)) or None,
        )
        self._weights = [weight for group in groups.values() for weight in group]
        scaled = settings.mixed_precision and half_type(model.device) == torch.float16
        self._scaler = torch.amp.GradScaler(model.device.type, enabled=scaled)
        self._total_steps = total_steps

    def rate_share(self, step: int) -> float:
        """Return the learning rate at a step, as a share of its peak: a linear warm-up, then a cosine decay."""
        warm = self.settings.warmup * self._total_steps
        if step < warm:
            return min(1.0, (step + 1) / warm)
        return 0.5 + 0.5 * math.cos(math.pi * (step - warm) / max(1.0, self._total_steps - warm))

    def step(self, pairs: Pairs, step: int, with_head: bool) -> dict[str, float]:
        """Learn from a batch and return the losses. If "total" is not finite, nothing was changed."""
        self.network.train()
        self._optimizer.zero_grad()
        loss, terms = self._run(pairs, with_head)
        losses = {name: float(term) for name, term in (terms | {"total": loss.detach()}).items()}
        if not math.isfinite(losses["total"]):
            return losses
        self._scaler.scale(loss).backward()
        self._scaler.unscale_(self._optimizer)
        norm = nn.utils.clip_grad_norm_(self._weights, MAX_GRADIENT_NORM)
        if not (self._scaler.is_enabled() or norm.isfinite()):  # The scaler deals with overflow itself.
            return losses | {"total": math.nan}
        for group, rate in zip(self._optimizer.param_groups, self._rates, strict=True):
            group["lr"] = rate * self.rate_share(step)
        self._scaler.step(self._optimizer)
        self._scaler.update()
        return losses

    def rehearse(self, pairs: Pairs) -> None:
        """Do the work of a step and change nothing, so that it can be timed."""
        self.network.train()
        buffers = [(buffer, buffer.clone()) for buffer in self.network.buffers()]
        self.network(pairs)[0].backward()
        self._optimizer.zero_grad()
        for buffer, before in buffers:
            buffer.copy_(before)

    @property
    def state_bytes(self) -> int:
        """The size of what `state` returns: each weight that learns, and its two moments."""
        return 3 * sum(weight.nbytes for weight in self._weights)

    def state(self) -> tuple[dict[str, Tensor], dict[str, Any]]:
        fixed = {name for name, weight in self.network.named_parameters() if not weight.requires_grad}
        tensors = {name: value for name, value in self.network.state_dict().items() if name not in fixed}
        for place, moments in self._optimizer.state_dict()["state"].items():
            tensors |= {f"optimizer/{place}/{name}": value for name, value in moments.items()}
        return tensors, self._scaler.state_dict()

    def restore(self, tensors: dict[str, Tensor], scaler: dict[str, Any]) -> None:
        moments: dict[int, dict[str, Tensor]] = {}
        for key in [key for key in tensors if key.startswith("optimizer/")]:
            _, place, name = key.split("/")
            moments.setdefault(int(place), {})[name] = tensors.pop(key)
        self.network.load_state_dict(tensors, strict=not self.settings.frozen)
        self._optimizer.load_state_dict(self._optimizer.state_dict() | {"state": moments})
        if scaler:
            self._scaler.load_state_dict(scaler)
