"""What a user may say of their detector. Whatever is left out is read from the graph."""

from collections.abc import Mapping
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from dico_edge.base.errors import UsageError
from dico_edge.runtime.selection import DETECTOR_SIDES

Layout = Literal["yolov8", "yolov5", "yolox", "yolox-decoded", "yolo-nas", "end-to-end", "detr", "labelled"]
BoxFormat = Literal["corners", "centres"]  # Left, top, right and bottom; or the centre's x and y, width and height.
Scale = Literal["unit", "imagenet", "signed", "none"]


class Settings(BaseModel):
    """docs/detectors.md explains each."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    height: int | None = Field(None, ge=DETECTOR_SIDES[0], le=DETECTOR_SIDES[1])
    width: int | None = Field(None, ge=DETECTOR_SIDES[0], le=DETECTOR_SIDES[1])
    scale: Scale | None = None
    channels: Literal["rgb", "bgr"] | None = None
    layout: Layout | None = None
    boxes: Literal["pixels", "fractions"] | None = None
    box_format: BoxFormat | None = None
    scoring: Literal["softmax", "sigmoid", "none"] | None = None
    person: int | None = Field(None, ge=0)
    confident: float | None = Field(None, gt=0, le=1)
    plausible: float | None = Field(None, gt=0, le=1)


def read_settings(given: Mapping[str, Any]) -> Settings:
    try:
        return Settings.model_validate({name: str(value).lower() for name, value in given.items() if value is not None})
    except ValidationError as error:
        fault = error.errors()[0]
        name = str(fault["loc"][0])
        if fault["type"] == "extra_forbidden":
            known = ", ".join(Settings.model_fields)
            raise UsageError(f"Unknown detector setting {name!r}", f"Choose from {known}.") from error
        raise UsageError(f"The detector's {name} cannot be {given[name]!r}", f"{fault['msg']}.") from error
