"""A site's file as the command line names it."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Config:
    path: Path
    typed: Collection[str]  # The flags that were typed, which win over the file even at their defaults.

    def __fspath__(self) -> str:
        return str(self.path)
