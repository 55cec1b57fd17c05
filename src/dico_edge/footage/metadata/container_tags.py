"""Reading the recording time from a video's metadata."""

import json
import re
from dataclasses import dataclass
from datetime import datetime, timedelta, timezone
from typing import Any

from dico_edge.base.errors import UsageError
from dico_edge.base.times import parse_written
from dico_edge.footage import pyav_compat

EARLIEST_YEAR = 2001  # Devices whose clock was never set say 1904, 1970 or 2000.
_WRITES_LOCAL_TIME = re.compile(r"GoPro|Ambarella|Novatek|NVT-IM")  # And marks it as UTC.
_TIMECODE_DRIFT_SECONDS = 300  # Seconds. A timecode counts frames, so at 29.97 a second it loses 86 s a day.


@dataclass(frozen=True)
class ContainerTags:
    """What a file's metadata says about its start and length."""

    time: str | None = None  # Of the first frame, as ISO text.
    zone_is_sure: bool = False  # Many cameras write their local time where UTC belongs.
    doubt: str | None = None
    seconds: float | None = None  # The file's length.

    def as_text(self) -> str:
        """As JSON. Galleries store it, so the keys must not change."""
        return json.dumps(
            {"time": self.time, "zone_is_sure": self.zone_is_sure, "doubt": self.doubt, "seconds": self.seconds}
        )

    @staticmethod
    def from_text(text: str | None) -> "ContainerTags":
        """Read what `as_text` wrote, or a bare time, which is what stills and older galleries have."""
        if text and text.startswith('{"time": '):
            return ContainerTags(**json.loads(text))
        return ContainerTags(text, zone_is_sure=bool(text and re.search(r"[+-]\d\d:?\d\d$", text)))

    def moment(self) -> datetime | None:
        return _parsed(self.time)


def _parsed(text: str | None) -> datetime | None:
    if not text:
        return None
    try:
        moment, missing = parse_written(text)
    except UsageError:
        return None
    return moment if "hour" not in missing and moment.year >= EARLIEST_YEAR else None


def in_video(container: Any, stream: Any, seconds: float | None) -> ContainerTags:
    """Read an open container's metadata, allowing for the habits of Dahua, Apple, Android and action cameras."""
    if container.format.name == "dhav" and stream.start_time is not None:
        # Each of Dahua's frames holds the recorder's clock, which FFmpeg counts as if it were UTC.
        local = datetime(1970, 1, 1) + timedelta(seconds=float(stream.start_time * stream.time_base))
        return ContainerTags(local.isoformat())
    for name in ("com.apple.quicktime.creationdate", "date"):  # These outlive copying and trimming.
        if (taken := _parsed(pyav_compat.tag(container, name))) and taken.tzinfo:
            return ContainerTags(taken.isoformat(), zone_is_sure=True)
    created = _parsed(pyav_compat.tag(container, "creation_time")) or _parsed(pyav_compat.tag(stream, "creation_time"))
    if created is None:
        return ContainerTags()
    if any(name.startswith("com.android.") for name in container.metadata):
        if seconds is None:
            return ContainerTags(
                created.isoformat(), True, "Android stores when a recording stopped, so it began earlier"
            )
        return ContainerTags((created - timedelta(seconds=round(seconds))).isoformat(), zone_is_sure=True)
    tags = [*container.metadata.values(), *(value for each in container.streams for value in each.metadata.values())]
    if created.tzinfo and (maker := _WRITES_LOCAL_TIME.search(" ".join(tags))):
        return _of_action_camera(created.astimezone(timezone.utc), maker[0], pyav_compat.tag(stream, "timecode"))
    return ContainerTags(
        created.isoformat(), zone_is_sure=(pyav_compat.tag(container, "encoder") or "").startswith("Lavf")
    )


def _of_action_camera(created: datetime, maker: str, timecode: str | None) -> ContainerTags:
    """Decide whether a time that is marked as UTC is really local, as on most action cameras and dashcams.

    Later GoPros do write UTC. Their timecode is the local time of day, which tells the two cases apart.
    """
    local = created.replace(tzinfo=None)
    if clock := re.match(r"([01]\d|2[0-3]):([0-5]\d):([0-5]\d)", timecode or ""):
        ahead = local.replace(hour=int(clock[1]), minute=int(clock[2]), second=int(clock[3])) - local
        if abs(ahead.total_seconds()) < _TIMECODE_DRIFT_SECONDS:
            return ContainerTags(local.isoformat())
        if abs((ahead.total_seconds() + 900) % 1800 - 900) < _TIMECODE_DRIFT_SECONDS:
            return ContainerTags(created.isoformat(), zone_is_sure=True)
    doubt = f"its time, {local}, is marked as UTC and was read as local, which is what most {maker} cameras write"
    return ContainerTags(local.isoformat(), doubt=doubt)
