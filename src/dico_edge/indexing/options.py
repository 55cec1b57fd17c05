"""Everything that a user can say about how footage is indexed."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from dico_edge.base.errors import UsageError
from dico_edge.base.files import PathLike
from dico_edge.footage.metadata.labels import Labeller
from dico_edge.footage.settings import ScanSettings
from dico_edge.runtime.manifest import Manifest


@dataclass(frozen=True, kw_only=True)
class IndexOptions(ScanSettings):
    """The scan's settings, and how files are labelled and read. `dico_edge.index` explains each field."""

    camera: str | None = None
    start: str | None = None
    timezone: str | None = None
    sidecar: PathLike | None = None
    name_pattern: str | None = None
    jobs: int | None = None
    ray: str | None = None
    hardware_decode: str | None = None
    only_new: bool = False  # Leave files that were indexed at other settings as they are.

    def __post_init__(self) -> None:
        if self.jobs is not None and self.jobs < 1:
            raise UsageError("--jobs must be at least 1.")
        super().__post_init__()

    def labeller(self) -> Labeller:
        """Reads the sidecar, so call it once."""
        return Labeller(
            camera=self.camera,
            start=self.start,
            timezone=self.timezone,
            sidecar=self.sidecar,
            name_pattern=self.name_pattern,
        )

    def as_stored(self, manifest: Manifest) -> dict[str, Any]:
        """What a source keeps, to tell whether it must be read again.

        Store a later setting only when it differs from how earlier releases behaved, or every file is read again.
        """
        detector = None if self.crops or not manifest.detector else manifest.detector.name
        stored = {"detector": detector, "fps": float(self.fps), "detect_size": self.detect_size, "crops": self.crops}
        later = {"rotate": self.rotate, "least_height": self.least_height}
        return self.with_own_masks(stored | {name: value for name, value in later.items() if value})

    def with_own_masks(self, stored: Mapping[str, Any]) -> dict[str, Any]:
        """A source's stored settings, with these options' masks in place of any that they had."""
        masks = [[list(point) for point in outline] for outline in self.masks]
        return {name: value for name, value in stored.items() if name != "masks"} | ({"masks": masks} if masks else {})
