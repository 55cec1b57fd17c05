"""Finding a camera's name among the words of a path."""

import re
from collections.abc import Sequence
from datetime import datetime

from dico_edge.footage.metadata.date_formats import MONTH_NAME, dates_in
from dico_edge.footage.metadata.discovery import FoundFile

_EDGES = " _-.,@"
_NOT_A_CAMERA = re.compile(
    r"(?i)[\d\W_]*|\d\dh|img|vid|pxl|mov|dav|jpg|video|rec|mp4record|dcim|(pic|video|record|images)_?\d{3}"
    r"|(img|vid|mov|dsc[fn]?|dji|mvi|gopr|g[hx])[-_]?\d+|\d+-(video|capture|analyse)"
)
# What a file is, or why it was recorded. As a last resort a folder with such a name will still do for a camera.
_GENERIC = re.compile(
    r"(?i)(event|clip|record(ing)?|export|snap(shot)?|image|picture|photo|video|file|alarm|alert|monitor|capture)s?"
    r"|cameras|cams|channels|nvr|dvr|rec[ms]\w\w|mdalarm|motion|detect(ion|ed)?|person|human|vehicle|timing|schedule"
    r"|normal|manual|continuous|main|sub|copy|final|trim(med)?|edit(ed)?|part\d*|time-?lapse|thumb(nail)?|hdr?|[ap]m"
)
_PHONE = re.compile(r"(?i)img|vid|pxl|mvimg|dji|(whatsapp|screen) ?(video|image|shot|recording)|signal")
_ADDRESS = re.compile(r"\d+\.\d+\.\d+\.\d+")
_CHANNEL = re.compile(r"(?i)(?<![a-z])(?:ch|chn|channel|cam|camera)[-_ ]?\d+(?![a-z\d])")
_SERIAL = re.compile(r"(?i)\d{3,}|\d+(?:[sm]|fps|p|x\d+)|(?=.*\d[a-z])[a-z\d]{6,}|(?=.*\d)[a-f\d]{4,}")


def is_camera_name(name: str) -> bool:
    """False for dates, serial numbers and the words that every device uses. An IP address is a name."""
    return bool(_ADDRESS.match(name)) or not _NOT_A_CAMERA.fullmatch(name)


def _is_specific(name: str) -> bool:
    return is_camera_name(name) and not _GENERIC.fullmatch(name)


def camera_beside(before: str, after: str) -> str | None:
    """The camera's name in the text before a file name's time, or else in the text after it."""
    if number := re.fullmatch(r"(\d\d?)_", before):  # After a dash, Motion's is the number of an event.
        return number[1]
    before = re.sub(r"(?:_(?:main|extra\d*|sub\d*)|_DST|(?<![A-Za-z])(?:GMT|UTC))$", "", before.strip(_EDGES + "([]"))
    if _PHONE.fullmatch(before):
        return None
    channel = _CHANNEL.search(after)
    if _is_specific(before):
        return f"{before}_{channel[0]}" if channel and not _CHANNEL.search(before) else before.strip(_EDGES)
    after = re.sub(r"\[[^]]?\]|\[[^]]*[@\d][^]]*\]|\(\d+\)", "", after).strip(_EDGES + "()[]")
    if address := _ADDRESS.match(after):
        return address[0]
    if lens := re.fullmatch(r"\d*([FRI])", after):  # A dashcam's front, rear or inside.
        return lens[1]
    words = [word for word in re.finditer(r"[^-_.\s]+", after) if _is_specific(word[0])]
    words = [word for word in words if _CHANNEL.fullmatch(word[0]) or not _SERIAL.fullmatch(word[0])]
    if not words:
        return channel[0] if channel else None
    number = re.match(r"[-_ ]\d\d?(?![^-_.\s])", after[words[-1].end() :])
    return after[words[0].start() : max(words[-1].end(), channel.end() if channel else 0)] + (
        number[0] if number and not channel else ""
    )


def camera_of_place(item: FoundFile, time: datetime | None, own_name: str | None) -> tuple[str, str]:
    """A camera's name and its origin, for a file whose name gives none beside a time.

    It is the nearest meaningful folder below the one that the user gave, else `own_name`, else a folder above.
    """
    folders = item.path.parent.parts[1:]
    given = len(item.root.parts) - 1
    if name := _in_folders(folders, given, time):
        return name, "folder"
    if own_name:
        return own_name, "name"
    return _in_folders(folders, None, time) or "camera", "folder"


def _undated(folder: str) -> str:
    """A folder's name without any date in it."""
    if re.fullmatch(f"(?i){MONTH_NAME}", folder):
        return ""
    day = next((day for day in dates_in(folder) if not day.is_short), None)
    if day is None:
        return folder
    return folder[: day.start].strip(_EDGES) or re.sub(r"^[\W\d_T]*(?:H$|[AP]M$)?", "", folder[day.end :])


def _in_folders(folders: Sequence[str], given: int | None, time: datetime | None) -> str | None:
    """The camera that the folders name, leaving out the first `given` of them.

    With `given` None, all folders are searched, and a generic word such as "clips" is accepted too.
    """
    is_name = is_camera_name if given is None else _is_specific
    names = [_undated(folder) for folder in folders]
    nearest = max((place for place in range(given or 0, len(names)) if is_name(names[place])), default=None)
    name = None if nearest is None else names[nearest]
    number = _number_in(folders, (given or 0) if nearest is None else nearest + 1, time)
    if name and number and _is_specific(name) and f"/{name}/{number}/" in "/".join(["", *folders, ""]):
        return f"{name}_{number}"
    if name and (channel := re.search(r"\d{4}-\d\d-\d\d/(?:pic_|video_)?(0\d\d)(?:/|$)", "/".join(folders))):
        return name if channel[1] == "001" else f"{name}_{channel[1]}"  # Dahua's recorders.
    return number or name or _number_below_date(folders, time)


def _number_below_date(folders: Sequence[str], time: datetime | None) -> str | None:
    """The 2 of 2026-07-14/2/22-03-07.mp4."""
    number = re.search(r"\d{4}-?\d\d-?\d\d/(\d\d?)$", "/".join(folders))
    return number[1] if number and time and int(number[1]) != time.hour else None


def _number_in(folders: Sequence[str], first: int, time: datetime | None) -> str | None:
    """The folder that is a camera's number. It stands above any date, and is no part of one."""
    for place in range(first, len(folders)):
        rest = "/".join(folders[place:])
        if re.match(r"\d{4}", rest) or _begins_with_date(rest, time):
            return None
        if re.fullmatch(r"\d{1,3}", folders[place]):
            if _begins_with_date(rest.partition("/")[2], time) or folders[place - 1] == "events":
                return folders[place]
            is_in_date = any(re.match(r"\d{4}", folder) for folder in folders[max(0, place - 2) : place])
            return (
                folders[place] if time and not is_in_date and folders[place] not in f"{time:%m %d %H}".split() else None
            )
    return None


def _begins_with_date(text: str, time: datetime | None) -> bool:
    days = (day for day in dates_in(text) if day.start == 0)
    return any(not day.is_short or (time is not None and time.date() in day.readings) for day in days)
