"""Downloading a published file from Hugging Face, and checking it by its hash."""

import logging
from dataclasses import dataclass
from pathlib import Path

from dico_edge.base.errors import DicoError
from dico_edge.base.files import cached_sha256
from dico_edge.base.text import size_in_words
from dico_edge.runtime.error_text import said

log = logging.getLogger(__name__)
_ELSEWHERE = (
    "run `dico-edge export --out starter.zip --int8 --for cpu` (or `--for tensorrt`) on another machine, "
    "and give that file with --model. For --thorough, name a copy of the second model in DICO_EDGE_SECOND_MODEL."
)


@dataclass(frozen=True)
class PublishedFile:
    repository: str
    commit: str  # Where it was when its graphs were traced. A mirror may have only the main branch.
    name: str
    sha256: str
    bytes: int

    def __str__(self) -> str:
        return f"{self.name} of {self.repository}"

    def fetch(self) -> Path:
        """Its place in Hugging Face's cache. Once it is there, this needs no network."""
        from huggingface_hub import try_to_load_from_cache

        for revision in (self.commit, "main"):
            cached = try_to_load_from_cache(self.repository, self.name, revision=revision)
            if isinstance(cached, str) and cached_sha256(Path(cached)) == self.sha256:
                return Path(cached)
        if cached_sha256(path := self._download()) != self.sha256:
            cause = f"A built-in model needs {self} with the SHA-256 {self.sha256}, and {path.resolve()} has another"
            remedy = "If that file is damaged, delete it. If its publisher has changed it, upgrade dico-edge, or give "
            raise DicoError(cause, remedy + "a bundle that was exported earlier with --model.")
        return path

    def _download(self) -> Path:
        from huggingface_hub import constants, hf_hub_download

        constants.HF_HUB_DISABLE_TELEMETRY = True
        log.info("Downloading %s (%s), once.", self, size_in_words(self.bytes))
        for revision in (self.commit, "main"):
            try:
                return Path(hf_hub_download(self.repository, self.name, revision=revision))
            except Exception as error:  # Each release of the client has another HTTP library, with its own errors.
                failure = error
        cause = f"Cannot download {self}: {said(failure)}"
        raise DicoError(cause, f"Check the network and the free disk. For a machine with no network, {_ELSEWHERE}")
