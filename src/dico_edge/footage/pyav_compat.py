"""What differs between the releases of PyAV that are supported."""

from typing import Any

import av

_MAJOR = int(av.__version__.partition(".")[0])
# Before 19, a tag that is not UTF-8 stops a file from opening unless this is passed. From 19, passing it is an error.
TOLERANT_TAGS: dict[str, Any] = {"metadata_errors": "replace"} if _MAJOR < 19 else {}
# Before 18, a frame from the GPU has lost its rotation, its length and the flags that mark keyframes and damage.
HARDWARE_FRAMES_ARE_WHOLE = _MAJOR >= 18


def tag(holder: Any, name: str) -> str | None:
    """A container's or stream's tag as text. From 19, bytes that are not UTF-8 come as lone surrogates."""
    value = holder.metadata.get(name)
    return value and value.encode(errors="surrogateescape").decode(errors="replace")
