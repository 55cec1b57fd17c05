"""A bundle as a Hugging Face repository, whose top folder holds its files."""

import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dico_edge.base.errors import DicoError, UsageError
from dico_edge.runtime.archives import check_size
from dico_edge.runtime.bundle import Bundle, damaged
from dico_edge.runtime.error_text import said
from dico_edge.runtime.manifest import MANIFEST

PREFIX = "hf:"
_NAME = re.compile(r"hf:/*(\w[\w.-]*/\w[\w.-]*)(?:@(\S+))?", re.ASCII)  # As a path, hf:// loses a slash.
_COMMIT = re.compile("[0-9a-f]{40}")
_TIMEOUT = 10  # Seconds, before a machine with no network goes on with the bundle that it has.


class Unavailable(DicoError):
    """The hub could not be reached, or would not give a file."""


@dataclass(frozen=True)
class Repository:
    name: str
    revision: str = "main"

    @staticmethod
    def parse(text: str) -> "Repository":
        if not (match := _NAME.fullmatch(text)):
            raise UsageError(f"Cannot read {text} as a repository", "Write hf:OWNER/NAME or hf:OWNER/NAME@REVISION.")
        return Repository(match[1], match[2] or "main")

    def __str__(self) -> str:
        return f"{PREFIX}{self.name}@{self.revision}"

    @property
    def is_pinned(self) -> bool:
        return bool(_COMMIT.fullmatch(self.revision))

    def pinned(self) -> "Repository":
        """At the commit that its branch or tag now names."""
        if self.is_pinned:
            return self
        found = Repository(self.name, self._metadata(MANIFEST).commit_hash or "")
        if not found.is_pinned:
            raise Unavailable(f"Cannot fetch {self}: the server's answer names no commit", "Check HF_ENDPOINT.")
        return found

    def download(self, folder: Path) -> None:
        """Write the manifest and the files that it lists. Their hashes are the caller's to check."""
        check_size(self, MANIFEST, total := self._metadata(MANIFEST).size or 0, total)
        self._download(MANIFEST, folder)
        names = list(Bundle(folder, origin=self).manifest.hashes)
        for name in names:
            size = self._metadata(name).size or 0
            check_size(self, name, size, total := total + size)
        for name in names:
            self._download(name, folder)

    def _metadata(self, name: str) -> Any:
        with self._asking(name) as hub:
            return hub.get_hf_file_metadata(hub.hf_hub_url(self.name, name, revision=self.revision), timeout=_TIMEOUT)

    def _download(self, name: str, folder: Path) -> None:
        # Not through the hub's own cache, which would hold a second copy, and keep a damaged one.
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            with self._asking(name) as hub:
                path = hub.hf_hub_download(self.name, name, revision=self.revision, local_dir=scratch)
            Path(path).rename(folder / name)

    @contextmanager
    def _asking(self, name: str) -> Iterator[Any]:
        import huggingface_hub
        from huggingface_hub import constants, errors

        constants.HF_HUB_DISABLE_TELEMETRY = True
        try:
            yield huggingface_hub
        except errors.RevisionNotFoundError as error:
            raise Unavailable(f"Cannot fetch {self}: there is no such revision.") from error
        except errors.RepositoryNotFoundError as error:
            cause = f"Cannot fetch {self}: there is no such repository, or it is private"
            raise Unavailable(cause, "Check the name, and for a private one set HF_TOKEN.") from error
        except Exception as error:  # Each release of the client has another HTTP library, with its own errors.
            if isinstance(error, errors.EntryNotFoundError) and not isinstance(error, errors.LocalEntryNotFoundError):
                if name != MANIFEST:
                    raise damaged(self, f"{name} is missing") from error
                remedy = "Upload the files of a bundle's folder to the top of the repository."
                raise DicoError(f"{self} is not a bundle: it has no {MANIFEST}", remedy) from error
            raise Unavailable(f"Cannot fetch {name} of {self}: {said(error)}") from error
