"""A data set as a list of examples, each a captioned crop: splitting, sampling and writing one."""

import json
import shutil
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from dico_edge.base.errors import DicoError, UsageError
from dico_edge.base.files import key_of

SPLITS = ("train", "val", "test")
LIST_NAME = "captions.jsonl"
# A missing validation or test split is made from this share of the identities, up to this many.
HELD_OUT_SHARE, MAX_HELD_OUT_IDENTITIES = 0.1, 1000


@dataclass(frozen=True)
class Example:
    image: Path
    captions: tuple[str, ...]
    identity: str
    split: str  # Empty until `with_splits`.


def with_splits(examples: list[Example]) -> list[Example]:
    """Make the splits that are missing. They never share an identity, and never change from run to run."""
    present = {example.split for example in examples}
    wanted = ["val", "test"] if present == {""} else [] if "val" in present else ["val"]
    pool = sorted({example.identity for example in examples if example.split in ("", "train")}, key=key_of)
    size = min(max(2 if len(pool) >= 6 else 1, round(HELD_OUT_SHARE * len(pool))), MAX_HELD_OUT_IDENTITIES)
    moved: dict[str, str] = {}
    for split in wanted:
        if len(pool) - size >= 2:
            moved |= {pool.pop(): split for _ in range(size)}
    return [replace(example, split=moved.get(example.identity) or example.split or "train") for example in examples]


def identities(examples: Sequence[Example]) -> list[str]:
    """List the distinct identities in order: numbers by value, then names."""
    names = {example.identity for example in examples}
    return sorted(names, key=lambda name: (0, int(name), name) if name.isdecimal() else (1, 0, name))


def select(examples: Sequence[Example], split: str, limit: int | None = None) -> list[Example]:
    """Return the examples of one split, or of its first `limit` identities."""
    split = "val" if split == "validation" else split
    if split not in SPLITS:
        raise UsageError(f"Unknown split {split!r}. Choose {', '.join(SPLITS)}.")
    if limit is not None and limit < 1:
        raise UsageError("--limit must be at least 1.")
    chosen = [example for example in examples if example.split == split]
    if not chosen:
        held = ", ".join(sorted({example.split for example in examples}))
        raise DicoError(f"The data set has no {split} split, only {held}. Making one takes at least four identities.")
    kept = set(identities(chosen)[:limit])
    return [example for example in chosen if example.identity in kept]


def spread(examples: Sequence[Example], count: int) -> list[Example]:
    """Sample at most `count` examples, up to four of each identity, in an order that is random but repeatable."""
    by_identity: dict[str, list[Example]] = {}
    for example in examples:
        by_identity.setdefault(example.identity, []).append(example)
    chosen: list[Example] = []
    for identity in sorted(by_identity, key=lambda name: key_of("spread", name)):
        chosen += by_identity[identity][:4]
        if len(chosen) >= count:
            break
    return chosen[:count]


def write_dataset(folder: Path, examples: Sequence[Example]) -> None:
    """Copy examples into an empty folder, as images and JSON Lines."""
    (folder / "imgs").mkdir()
    with (folder / LIST_NAME).open("w", encoding="utf-8") as lines:
        for number, example in enumerate(examples):
            name = f"imgs/{number:06}{example.image.suffix}"
            shutil.copyfile(example.image, folder / name)
            row = {"image": name, "captions": example.captions, "identity": example.identity}
            print(json.dumps(row | ({"split": example.split} if example.split else {})), file=lines)
