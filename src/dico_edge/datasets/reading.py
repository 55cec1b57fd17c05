"""Reading the public data sets as their makers ship them, and users' own CSV or JSON Lines."""

import json
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from dico_edge.base.errors import DicoError, Faults
from dico_edge.base.files import PathLike
from dico_edge.base.progress import in_batches
from dico_edge.base.tables import MAX_ROWS, column_of, read_table, read_text
from dico_edge.base.text import counted
from dico_edge.datasets.examples import LIST_NAME, Example, with_splits
from dico_edge.imaging.pictures import Unreadable, read_still
from dico_edge.scoring.reading import MAX_CHARACTERS

_LISTS = ("reid_raw.json", "ICFG-PEDES.json", "ICFG_PEDES.json", "data_captions.json", LIST_NAME, "captions.csv")
_COLUMNS = {
    "image": ("filepath", "imgpath", "imagepath", "file", "filename", "path"),
    "caption": ("captions", "text", "description"),
    "identity": ("id", "person", "personid", "pid"),
    "split": ("set", "subset"),
}
_SPLITS = {"": "", "train": "train", "training": "train", "test": "test", "testing": "test"}
_SPLITS |= dict.fromkeys(("val", "valid", "validation", "dev"), "val")


def find_list(path: Path) -> Path | None:
    """The caption file that a path stands for, if it stands for one."""
    if not path.is_dir():
        return path if path.suffix.lower() in (".csv", ".tsv", ".txt", ".json", ".jsonl", ".xlsx") else None
    known = [path / name for name in _LISTS if (path / name).is_file()]
    return known[0] if known else None


def read_dataset(given: PathLike) -> list[Example]:
    """Every example, with splits. One error names all the bad rows."""
    path = Path(given)
    if not path.exists():
        raise DicoError(f"There is no data set at {path}.")
    listing = find_list(path) if path.is_dir() else path
    if listing is None:
        others = [file for file in path.iterdir() if file.suffix.lower() in (".csv", ".tsv", ".jsonl")]
        if len(others) != 1:
            raise DicoError(f"{path} holds none of {', '.join(_LISTS)}. Give the caption file itself.")
        listing = others[0]
    faults: list[str] = []
    examples: dict[Path, Example] = {}
    splits: dict[str, str] = {}
    for place, row in _rows(listing, faults):
        try:
            example = _example(row, listing.parent)
            earlier = examples.get(example.image)
            if earlier and earlier.identity != example.identity:
                raise ValueError(f"the image also has the identity {earlier.identity}")
            if splits and bool(example.split) != bool(next(iter(splits.values()))):
                raise ValueError("some rows have a split and some have none")
            if splits.setdefault(example.identity, example.split) != example.split:
                raise ValueError(f"identity {example.identity} is also in {splits[example.identity]}")
        except ValueError as error:
            faults.append(f"{place}: {error}")
            continue
        captions = (*earlier.captions, *example.captions) if earlier else example.captions
        examples[example.image] = Example(example.image, captions, example.identity, example.split)
    _refuse(listing, faults)
    if not examples:
        raise DicoError(f"{listing} has no rows.")
    return with_splits(list(examples.values()))


def check_images(examples: Sequence[Example]) -> None:
    faults = []
    for batch in in_batches(examples, 64, "Checking", "images"):
        for example in batch:
            try:
                read_still(example.image)
            except Unreadable as error:
                faults.append(f"{example.image}: {error}")
    _refuse("The data set", faults)


def _refuse(subject: object, faults: list[str]) -> None:
    if faults:
        raise Faults(f"{subject} has {counted(len(faults), 'bad row')}:", *faults)


def _rows(listing: Path, faults: list[str]) -> Iterator[tuple[str, Any]]:
    if listing.suffix.lower() not in (".json", ".jsonl", ".ndjson"):
        yield from ((f"line {line}", row) for line, row in read_table(listing, _COLUMNS, ["image", "caption"]))
        return
    text = read_text(listing)
    entries: list[Any]
    if is_list := text.lstrip().startswith("["):
        try:
            entries = json.loads(text)
        except ValueError as error:
            raise DicoError(f"{listing} is not valid JSON: {error}") from error
    else:
        entries = text.replace("\r\n", "\n").replace("\r", "\n").split("\n")
    if len(entries) > MAX_ROWS + 1:
        raise DicoError(f"{listing} has more than the limit of {MAX_ROWS:,} rows. Split it.")
    for number, entry in enumerate(entries, start=1):
        if is_list:
            yield f"entry {number}", entry
        elif entry.strip():
            try:
                yield f"line {number}", json.loads(entry)
            except ValueError as error:
                faults.append(f"line {number}: not valid JSON ({error})")


def _example(entry: Any, folder: Path) -> Example:
    if not isinstance(entry, dict):
        raise ValueError("not an object with an image and a caption")
    if "surplus" in entry:
        raise ValueError("more cells than the header has; put quotes round a caption that holds the separator")
    # NaN, which is not equal to itself, is how pandas writes an empty cell.
    row = {column_of(key, _COLUMNS): value for key, value in entry.items() if value is not None and value == value}
    name, captions = row.get("image"), row.get("caption", [])
    if not name or not isinstance(name, str):
        raise ValueError("no image")
    captions = captions if isinstance(captions, list) else [captions]
    if not all(isinstance(caption, str) for caption in captions):
        raise ValueError("the caption is not text")
    captions = tuple(" ".join(caption.split()) for caption in captions if caption.strip())
    if not captions:
        raise ValueError("no caption")
    if max(map(len, captions)) > MAX_CHARACTERS:
        raise ValueError(f"a caption is longer than the limit of {MAX_CHARACTERS:,} characters")
    name = name.replace("\\", "/")
    image = next((path for path in (folder / name, folder / "imgs" / name) if os.path.isfile(path)), None)  # noqa: PTH113
    if image is None:
        raise ValueError(f"there is no image {name}")
    split = _SPLITS.get(str(row.get("split", "")).strip().lower())
    if split is None:
        raise ValueError(f"the split {row['split']!r} is not train, val or test")
    identity = str(row.get("identity", "")).strip()
    whole, point, zeros = identity.partition(".")
    if point and whole.isdecimal() and not zeros.strip("0"):
        identity = whole  # Spreadsheets write 7 as 7.0.
    return Example(image, captions, identity or os.path.relpath(image, folder), split)
