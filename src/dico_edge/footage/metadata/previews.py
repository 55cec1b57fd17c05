"""Recognising the thumbnails and previews that recorders make of their own footage.

They repeat the recordings beside them, smaller and often sped up, and their folders would be taken for cameras. The
rules follow names seen in public reports and code.
"""

import re
from collections.abc import Sequence

_STILL = r"\.(jpe?g|png|webp|gif|bmp)"
_PREVIEWS = (
    r"(^|/)@ssrecmeta/",  # Synology Surveillance Station.
    r"(^|/)clips/(previews|thumbs|review|cache|export)/",  # Frigate.
    rf"(^|/)(thumbs?|thumbnails?|thmbnl|previews?)/(.*/)?[^/]*{_STILL}$",
    rf"(^|[/_.-])(thumb|thumbnail|preview){_STILL}$",
    r"\.(thumb|thm|lrv|lrf)$",  # motionEye's, and the small copies of GoPro and DJI cameras.
    r"(^|/)\d+/(alarm|objdetect|snapshot(-\d+x\d+)?|\d+-analyse)\.jpg$",  # ZoneMinder's, in an event's folder.
)
_PREVIEW = re.compile("|".join(_PREVIEWS), re.IGNORECASE)


def is_preview(parts: Sequence[str]) -> bool:
    """`parts` is a file's path below the folder that the user named, so naming a folder of previews does index it."""
    return bool(_PREVIEW.search("/".join(parts)))
