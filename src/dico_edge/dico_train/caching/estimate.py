"""What a run from cached tokens will take, worked out before its long work begins."""

import logging
import shutil
import timeit
from collections.abc import Mapping
from pathlib import Path

from dico_edge.base.errors import DicoError
from dico_edge.base.text import size_in_words, span
from dico_edge.dico_train.batches import Schedule
from dico_edge.dico_train.caching.batches import CachedBatches
from dico_edge.dico_train.caching.store import Cost
from dico_edge.dico_train.learner import Learner

log = logging.getLogger(__name__)
_SPARE_SHARE = 0.05  # Of the estimate, which is from a sample.
_FORWARD_SHARE = 1 / 3  # Of a step's time. The backward pass takes the rest.


def check_disk(needs: Mapping[Path, int]) -> None:
    """Refuse to go on unless each folder can take so many more bytes. Folders on one disk share its space."""
    existing = {
        folder: next(each for each in (folder, *folder.absolute().parents) if each.exists()) for folder in needs
    }
    disks = {folder: path.stat().st_dev for folder, path in existing.items()}
    for folder, path in existing.items():
        wanted = round((1 + _SPARE_SHARE) * sum(size for each, size in needs.items() if disks[each] == disks[folder]))
        if wanted > (free := shutil.disk_usage(path).free):
            needed, left = size_in_words(wanted), size_in_words(free)
            raise DicoError(
                f"Training needs {needed} on the disk of {folder}, which has {left} free",
                "Free some, move the tokens with --set token_cache=FOLDER, or use less data with --set train_limit=N.",
            )


def log_estimate(
    feed: CachedBatches, schedule: Schedule, learner: Learner, caching: Cost, steps: int, validated_captions: int
) -> None:
    """Time a step, which changes no weight, and say how long the caching and so many steps will take."""
    plan = schedule.plan(1)[:1]
    # The quicker of two, since a first step also compiles its kernels and allocates its memory.
    step = min(timeit.repeat(lambda: learner.rehearse(next(feed.batches(1, plan))), number=1, repeat=2))
    training = step * (steps + _FORWARD_SHARE * validated_captions / plan.size)
    figures = span(caching.seconds + training), span(caching.seconds), size_in_words(caching.bytes), span(training)
    log.info("This will take about %s: %s to cache %s of tokens, and %s to train.", *figures)
