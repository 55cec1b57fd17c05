"""A training run, from checking the data to the best checkpoint."""

import logging
import math
import shutil
import time
from collections.abc import Iterable, Mapping
from contextlib import ExitStack, closing
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, cast

import numpy as np
import torch

from dico_edge.base.errors import DicoError, UsageError
from dico_edge.base.files import key_of, new_folder
from dico_edge.base.progress import Progress
from dico_edge.datasets.evaluation import Retrieval, captions_of, describe_all
from dico_edge.datasets.examples import Example, identities, select, spread, write_dataset
from dico_edge.datasets.reading import check_images
from dico_edge.dico_train import checkpoint
from dico_edge.dico_train.backbones import pretrained_backbone
from dico_edge.dico_train.batches import BatchSource, PixelBatches, Schedule
from dico_edge.dico_train.caching.batches import CachedBatches
from dico_edge.dico_train.caching.estimate import check_disk, log_estimate
from dico_edge.dico_train.checkpoint import Fitted
from dico_edge.dico_train.distributed import process_group, rank, wait_for_all
from dico_edge.dico_train.learner import Learner, tensor_cores
from dico_edge.dico_train.model import Dico
from dico_edge.dico_train.recalibration import Moments, lines_for, moments_of
from dico_edge.dico_train.results import BestEpoch, EpochFigures, TrainingResult
from dico_edge.dico_train.settings import MODEL_SETTINGS, STARTER, TrainingSettings, from_stored
from dico_edge.scoring.score import slot_cosine
from dico_edge.scoring.scorers import PartScorer, caps_misfits
from dico_edge.scoring.thresholds import LEAST_IDENTITIES

log = logging.getLogger(__name__)
RESUME, TOKENS = "resume.safetensors", "tokens"
SAVE_SECONDS = 300.0  # Inside an epoch, the state that `--resume` needs is saved this often. A save takes seconds.
SAMPLE_SIZES = (128, 256)  # Training and validation images kept for `export --int8`.
# When resuming.
_MAY_CHANGE = ("epochs", "workers", "gradient_checkpointing", "mixed_precision", "bfloat16", "token_cache")


def stored_settings(folder: Path) -> TrainingSettings:
    return from_stored(checkpoint.read_config(folder)["settings"])


def _check_unchanged(settings: TrainingSettings, folder: Path, names: Iterable[str], flag: str) -> None:
    stored = stored_settings(folder)
    for name in names:
        if getattr(settings, name) != getattr(stored, name):
            raise UsageError(
                f"{flag} cannot change {name}: {folder} has {getattr(stored, name)}, not {getattr(settings, name)}."
            )


def _starting_model(
    settings: TrainingSettings, out: Path, resume: bool, start_from: Path | None
) -> tuple[Dico, Fitted | None]:
    """Load the model, with its levels' weights and thresholds if it has any of its own."""
    torch.manual_seed(settings.seed)
    if resume:
        _check_unchanged(settings, out, [name for name in vars(settings) if name not in _MAY_CHANGE], "--resume")
        return checkpoint.load_checkpoint(out, settings)
    if start_from:
        _check_unchanged(settings, start_from, MODEL_SETTINGS, "--start-from")
        return checkpoint.load_checkpoint(start_from, settings)
    is_starter = (settings.backbone, settings.parts) == (STARTER.backbone, STARTER.parts)
    return Dico.around(*pretrained_backbone(settings), settings), Fitted.untrained(settings) if is_starter else None


def can_resume(out: Path) -> bool:
    return (out / RESUME).is_file()


def was_begun(out: Path) -> bool:
    """Tell whether a run has stored its settings, which it does before it caches any tokens."""
    return (out / checkpoint.CONFIG).is_file()


def train(
    examples: list[Example], out: Path, settings: TrainingSettings, resume: bool, start_from: Path | None
) -> TrainingResult:
    """Train on the training split, and keep the epoch with the best validation mAP. The test split is never read."""
    if not resume and out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise DicoError(f"{out} is not empty. Add --resume to carry on a run there, or choose another --out.")
    stranded = resume and not can_resume(out) and (out / checkpoint.WEIGHTS).exists()
    if stranded and checkpoint.read_tensors(out / checkpoint.WEIGHTS, only_facts=True)[1]["epoch"]:
        raise DicoError(f"{out} has no {RESUME}. Use --start-from {out} with another --out.")
    training = select(examples, "train", settings.train_limit or None)
    held_out = select(examples, "val", settings.val_limit or None)
    with process_group() as device, ExitStack() as stack:
        if settings.mixed_precision and device.type == "cuda":
            stack.enter_context(tensor_cores())
        check_images(training + held_out)
        if resume and was_begun(out):
            start_from = start_from or ((noted := checkpoint.read_config(out).get("start_from")) and Path(noted))
        resume = resume and can_resume(out)
        wait_for_all()  # Every process has looked at the folder before the first writes to it.
        model, fitted = _starting_model(settings, out, resume, start_from)
        run = _TrainingRun(model.to(device), training, held_out, out, stack)
        if resume:
            run.restore()
        run.prepare(is_new=not (resume or start_from), start_from=None if resume else start_from)
        if rank() == 0 and not resume:
            run.begin(fitted)
        wait_for_all()
        for epoch in range(run.epoch + 1, settings.epochs + 1):
            run.train_epoch(epoch)
            if rank() == 0:
                run.finish_epoch()
            wait_for_all()
        if rank() == 0 and not settings.token_cache:
            shutil.rmtree(out / TOKENS, ignore_errors=True)
        if rank() == 0 and not caps_misfits(run.best.strength):
            log.warning(
                "Validation does not show that this model can tell which parts fit, so a misfit will not keep a hit "
                "from being strong."
            )
        if rank() == 0 and (people := len(identities(held_out))) < LEAST_IDENTITIES:
            log.warning(
                "Validation has only %d identities, so chance may have chosen the epoch and its thresholds. "
                "Trust them from %d up, and compare this model with the one that it began from.",
                people,
                LEAST_IDENTITIES,
            )
        best = cast(BestEpoch, asdict(run.best))
        return TrainingResult(checkpoint=str(out), best=best, history=run.history, rank=rank())


class _TrainingRun:
    def __init__(
        self, model: Dico, training: list[Example], held_out: list[Example], out: Path, stack: ExitStack
    ) -> None:
        self.model, self.training, self.held_out, self.out = model, training, held_out, out
        settings = model.settings
        self.schedule = Schedule(training, settings)
        if self.schedule.identities < 2 or not self.schedule.steps:
            raise DicoError("Training needs at least two identities in its split, and a caption for each process.")
        self.data_key = key_of([(item.image.name, item.identity, item.captions) for item in training + held_out])
        self.learner = Learner(model, self.schedule.identities, self.schedule.steps * settings.epochs)
        self.epoch, self.best = 0, Fitted.untrained(settings)
        self.steps_done = 0  # Of the epoch after `epoch`.
        self.history: list[EpochFigures] = []
        self.moments: Moments = {}  # Of the fits, before training.
        if rank() == 0:
            sizes = (len(training), len(self.schedule.captions), self.schedule.identities, len(held_out), model.device)
            log.info("Training on %d images with %d captions of %d identities, and validating on %d, on %s.", *sizes)
        self.tokens = Path(settings.token_cache).expanduser() if settings.token_cache else out / TOKENS
        self.feed: BatchSource = PixelBatches(model, self.schedule, held_out)
        if settings.frozen:
            self.feed = CachedBatches(model, self.schedule, held_out, self.tokens)
        self._stack = stack
        self._board: Any = None

    def _chart(self, group: str, values: Mapping[str, object], step: int) -> None:
        if rank() == 0:
            if self._board is None:
                from torch.utils.tensorboard import SummaryWriter

                self._board = self._stack.enter_context(closing(SummaryWriter(str(self.out / "logs"))))
            for name, value in values.items():
                self._board.add_scalar(f"{group}/{name}", value, step)

    def prepare(self, *, is_new: bool, start_from: Path | None) -> None:
        """Store the settings, and initialise a new model's part slots. With a frozen backbone, cache its tokens."""
        model, feed = self.model, self.feed
        epochs = model.settings.epochs - self.epoch
        cached = feed if isinstance(feed, CachedBatches) and epochs > 0 else None
        if cached:
            caching = cached.cost()
            files = sum(weight.nbytes for weight in model.parameters()) + self.learner.state_bytes
            # A file is written beside the one that it replaces.
            check_disk({self.out: files * (1 if can_resume(self.out) else 2), self.tokens: caching.bytes})
        if rank() == 0:
            checkpoint.save_description(self.out, model, start_from)
        if cached:
            cached.fill_for(self.schedule.plan(1)[0])
        if is_new:
            model.with_initial_parts()
        if cached:
            validated = len(captions_of(self.held_out)) * (epochs + (not self.history))
            log_estimate(
                cached, self.schedule, self.learner, caching, epochs * self.schedule.steps - self.steps_done, validated
            )
            cached.fill()

    def begin(self, fitted: Fitted | None) -> None:
        """Save the untrained model as epoch 0, so that there is always a good checkpoint.

        It keeps the levels' weights and the thresholds in `fitted`, so that it ranks exactly as it did.
        """
        samples = spread(self.training, SAMPLE_SIZES[0]) + spread(self.held_out, SAMPLE_SIZES[1])
        shutil.rmtree(self.out / checkpoint.SAMPLES, ignore_errors=True)
        with new_folder(self.out / checkpoint.SAMPLES) as folder:
            write_dataset(folder, samples)
        self.finish_epoch(fitted)
        checkpoint.save_description(self.out, self.model)  # It no longer depends on where it started from.

    def restore(self) -> None:
        tensors, facts = checkpoint.read_tensors(self.out / RESUME)
        if facts["data"] != self.data_key:
            raise DicoError(f"The data has changed since {self.out} was begun. Use --start-from with another --out.")
        self.learner.restore(tensors, facts["scaler"])
        self.epoch, self.steps_done, self.history = facts["epoch"], facts.get("steps", 0), facts["history"]
        self.moments = facts.get("moments", {})
        self.best = Fitted(**checkpoint.read_tensors(self.out / checkpoint.WEIGHTS, only_facts=True)[1])
        if rank() == 0:
            further = f", and {self.steps_done} of the next one's {self.schedule.steps} steps" * bool(self.steps_done)
            log.info("Resuming after epoch %d%s.", self.epoch, further)

    def train_epoch(self, epoch: int) -> None:
        settings, steps = self.model.settings, self.schedule.steps
        first, plan = (epoch - 1) * steps, self.schedule.plan(epoch)[self.steps_done :]
        progress, saved = Progress(f"Epoch {epoch} of {settings.epochs}", len(plan), "batches"), time.monotonic()
        for step, pairs in enumerate(self.feed.batches(epoch, plan), start=first + self.steps_done):
            torch.manual_seed(settings.seed * 100003 + step)
            losses = self.learner.step(pairs, step, with_head=epoch > settings.head_delay)
            if not math.isfinite(losses["total"]):
                raise self._diverged(f"The loss or its gradient is not finite at epoch {epoch}, step {step}")
            self.steps_done += 1
            self._chart("loss", losses, step)
            if self.steps_done % settings.bank_refresh == 0 or self.steps_done == steps:
                self.feed.refresh_bank()
                # Only now, since a resumed run starts with a fresh bank, and is to match an unbroken one.
                if rank() == 0 and time.monotonic() - saved >= SAVE_SECONDS and self.steps_done < steps:
                    self._save_state()
                    saved = time.monotonic()
            if rank() == 0:
                progress.advance(1)
        self.epoch, self.steps_done = epoch, 0

    def _diverged(self, cause: str) -> DicoError:
        return DicoError(f"{cause}. The checkpoint in {self.out} is intact. Lower rate and head_rate, and start again.")

    def _validation(self, fitted: Fitted | None) -> Retrieval:
        """Encode the validation split. Fit the levels' weights and the thresholds to it, unless they are given."""
        model, start = self.model.eval(), fitted or Fitted.untrained(self.model.settings)
        images = self.feed.validation_images()
        if not all(np.isfinite(part).all() for part in vars(images).values() if part is not None) or (
            model.parts is not None and not model.bank().isfinite().all()
        ):
            raise self._diverged(f"The model's output is not finite after epoch {self.epoch}")
        scorer = model.scorer(start.score_weights, start.strength, self.feed.encode_texts)
        texts = describe_all(scorer, self.feed.encode_texts, captions_of(self.held_out))
        if not np.isfinite(texts.embedding.vectors).all():
            raise self._diverged(f"The model's output is not finite after epoch {self.epoch}")
        found = Retrieval.of(scorer, self.held_out, texts, images)
        if isinstance(scorer, PartScorer) and not self.epoch:
            self.moments = moments_of(scorer, images)
        elif isinstance(scorer, PartScorer):
            scorer = replace(scorer, strength={**scorer.strength, **lines_for(self.moments, scorer, images)})
        if fitted and not model.settings.fixed_weights:
            return found
        weights = [1.0] * len(start.score_weights) if model.settings.fixed_weights else found.fit_weights()
        return replace(found, scorer=replace(scorer, weights=weights)).with_fitted_strength()

    def finish_epoch(self, fitted: Fitted | None = None) -> None:
        """Validate, save the weights if they are the best so far, and save the state that `--resume` needs."""
        retrieval = self._validation(fitted)
        metrics, images, scorer = retrieval.metrics(), retrieval.images, retrieval.scorer
        figures = EpochFigures(epoch=self.epoch, **metrics)
        if images.slots is not None:
            figures["slot_cosine"] = round(slot_cosine(images.slots), 3)
        self.history.append(figures)
        self._chart("validation", {name: value for name, value in figures.items() if name != "epoch"}, self.epoch)
        better = not self.best.validation or metrics["map"] >= self.best.validation["map"]
        log.info(
            "Epoch %d: validation R@1 %.2f, mAP %.2f%s.",
            self.epoch,
            metrics["r1"],
            metrics["map"],
            ", the best yet" * better,
        )
        if better:
            strength = {name: list(figures) for name, figures in scorer.strength.items()}
            self.best = Fitted(self.epoch, list(scorer.weights), strength, metrics)
            checkpoint.save_weights(self.out, self.model, self.best)
        self._save_state()

    def _save_state(self) -> None:
        tensors, scaler = self.learner.state()
        facts = {"epoch": self.epoch, "steps": self.steps_done, "history": self.history, "moments": self.moments}
        checkpoint.write_tensors(self.out / RESUME, tensors, facts | {"data": self.data_key, "scaler": scaler})
