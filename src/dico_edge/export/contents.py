"""Which graphs a bundle is to hold."""

from dataclasses import dataclass

from dico_edge.base.errors import UsageError
from dico_edge.runtime.bundle import PRECISIONS

# The float precisions that each device runs, the one that stands in for INT8 first. A CPU only emulates FP16.
_FLOATS = {"cpu": ("fp32",), "tensorrt": ("fp16", "fp32")}


@dataclass(frozen=True)
class Contents:
    only: str | None = None  # One precision.
    device: str | None = None

    def __post_init__(self) -> None:
        if self.only not in (None, *PRECISIONS):
            raise UsageError(f"Unknown precision {self.only!r} for --only. Choose {', '.join(PRECISIONS)}.")
        if self.device not in (None, *_FLOATS):
            remedy = "Choose cpu or tensorrt. For the cuda back end, write --only fp16 with no --for."
            raise UsageError(f"Unknown device {self.device!r} for --for", remedy)
        if (self.only, self.device) == ("fp16", "cpu"):
            raise UsageError("A CPU only emulates FP16", "With --for cpu, choose --only int8 or fp32.")

    @property
    def devices(self) -> list[str]:
        return [self.device] if self.device else list(_FLOATS)

    def floats(self, in_int8: set[str]) -> set[str]:
        """The float precisions of a role that has INT8 graphs for these devices."""
        if self.only == "int8":
            return {_FLOATS[device][0] for device in self.devices if device not in in_int8}
        return {self.only} if self.only else {name for device in self.devices for name in _FLOATS[device]}
