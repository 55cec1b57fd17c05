"""A published model's files, in a folder or on Hugging Face. Only data is read from them, never code."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dico_edge.base.errors import DicoError, UsageError
from dico_edge.base.files import read_json
from dico_edge.dico_train.backbones.base import downloading

SUPPORTED = "Give a SigLIP, a SigLIP 2 or a CLIP with a ViT, from transformers or open_clip."


class Unsupported(UsageError):
    def __init__(self, name: object, what: str, remedy: str = SUPPORTED) -> None:
        super().__init__(f"{name} is not supported: {what}", remedy)


@dataclass(frozen=True)
class ModelFiles:
    name: str

    def file(self, name: str) -> Path | None:
        """Return a file's local path, downloading it if need be. None if it is absent, or offline and not cached."""
        if Path(self.name).is_dir():
            return path if (path := Path(self.name, name)).is_file() else None
        from huggingface_hub import errors, hf_hub_download

        with downloading(self.name):
            try:
                return Path(hf_hub_download(self.name, name))
            except errors.EntryNotFoundError:
                return None

    def settings(self, name: str) -> dict[str, Any]:
        """A JSON file's content, or nothing if there is no such file."""
        content = read_json(path) if (path := self.file(name)) else {}
        if not isinstance(content, dict):
            raise DicoError(f"The {name} of {self.name} is damaged: it is not a JSON object.")
        if "auto_map" in content:
            raise Unsupported(self.name, f"its {name} asks for the model's own code (auto_map), which is never run")
        return content

    def pixel_statistics(self, mean: Sequence[float], deviation: Sequence[float]) -> dict[str, list[float]]:
        """Return the image processor's mean and deviation for pixels of 0 to 1, or else those given."""
        own = self.settings("preprocessor_config.json") or self.settings("processor_config.json").get("image_processor")
        own = {key: value for key, value in (own or {}).items() if value is not None}
        found = own.get("image_mean", mean), own.get("image_std", deviation)
        scale = 255 * own.get("rescale_factor", 1 / 255) if own.get("do_rescale", True) else 255
        return {
            key: [value / scale for value in (values if isinstance(values, Sequence) else [values] * 3)]
            for key, values in zip(("mean", "std"), found if own.get("do_normalize", True) else (0, 1), strict=True)
        }
