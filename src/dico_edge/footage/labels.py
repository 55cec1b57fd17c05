"""Which camera recorded a file, and when. A time is never invented."""

from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

from dico_edge.base.errors import DicoError, UsageError
from dico_edge.base.files import PathLike
from dico_edge.base.tables import read_table
from dico_edge.base.text import printable
from dico_edge.base.times import instants, parse_written, zone_name, zone_named
from dico_edge.footage.discovery import Found
from dico_edge.footage.names import Named, is_camera_name, read_name, user_pattern

_COLUMNS = {
    "file": ("filename", "path", "filepath", "source", "video", "clip"),
    "time": ("start", "starttime", "recorded", "recordedat", "datetime", "timestamp"),
    "date": ("day", "startdate"),
    "camera": ("cameraname", "cam", "channel"),
}
STATED = ("flag", "sidecar", "pattern")  # Origins that the user gave, which replace what a gallery holds.
_EARLIEST_YEAR = 2001  # Devices whose clock was never set say 1904, 1970 or 2000.


@dataclass(frozen=True)
class Labels:
    camera: str
    camera_from: str  # flag, sidecar, pattern, name or folder
    recorded: float | None  # The first frame's Unix time.
    time_from: str | None  # flag, sidecar, pattern, name or metadata
    zone: str
    warnings: list[str] = field(default_factory=list)


def _full_time(text: str) -> datetime:
    moment, missing = parse_written(text)
    if "hour" in missing:
        raise UsageError(f"{text!r} has no time of day. Write it like 2026-12-25 14:30:00.")
    return moment


def read_sidecar(path: Path) -> dict[tuple[str, ...], Named]:
    """Rows by the parts of the path that they name, in lower case."""
    rows: dict[tuple[str, ...], Named] = {}
    faults = []
    for line, row in read_table(path, _COLUMNS, ["file"]):
        parts = tuple(part for part in row["file"].replace("\\", "/").casefold().split("/") if part not in ("", "."))
        written = f"{row['date']} {row['time']}".strip()
        try:
            if not parts or "surplus" in row:
                raise UsageError("It has more cells than the header." if parts else "It names no file.")
            named = Named(row["camera"] or None, _full_time(written) if written else None)
            if rows.setdefault(parts, named) != named:
                raise UsageError(f"{row['file']} is listed twice, differently.")
        except UsageError as error:
            faults.append(f"{path}, line {line}: {error}")
    if faults or not rows:
        raise DicoError("\n".join(faults) or f"{path} has no rows.")
    return rows


class Labeller:
    def __init__(
        self,
        camera: str | None = None,
        start: str | None = None,
        timezone: str | None = None,
        sidecar: PathLike | None = None,
        name_pattern: str | None = None,
    ) -> None:
        if camera is not None and not camera.strip():
            raise UsageError("--camera is empty.")
        self.camera = camera
        self._flags = Named(camera, _full_time(start) if start else None)
        self.zone, self.zone_stated = zone_named(timezone), timezone is not None
        self._pattern = user_pattern(name_pattern) if name_pattern else None
        self._sidecar = read_sidecar(Path(sidecar)) if sidecar else {}

    def _row_key(self, path: Path) -> tuple[str, ...] | None:
        parts = tuple(part.casefold() for part in path.parts[1:])
        return next((parts[skip:] for skip in range(len(parts)) if parts[skip:] in self._sidecar), None)

    def check(self, files: list[Found]) -> list[str]:
        """Refuse labels that cannot be right for these files, and return lesser doubts."""
        if self._flags.time and sum(not item.problem for item in files) > 1:
            raise UsageError("--start gives the time of one file. For several, use --sidecar or --name-pattern.")
        keys = [key for item in files if (key := self._row_key(item.path))]
        used: set[tuple[str, ...]] = set()
        for key in keys:
            if key in used:
                raise DicoError(f"The sidecar's row for {'/'.join(key)} fits several files. Add the folder to it.")
            used.add(key)
        return [f"The sidecar's row for {'/'.join(key)} matches no file." for key in self._sidecar if key not in used]

    def labels(self, item: Found, metadata: str | None, is_video: bool) -> Labels:
        """`metadata` is the time that the container or EXIF holds, if any."""
        warnings = []
        stated = read_name(item.path, self._pattern) if self._pattern else None
        if self._pattern and not stated:
            warnings.append("the name does not fit the name pattern")
        evidence = {
            "flag": self._flags,
            "sidecar": self._sidecar.get(self._row_key(item.path) or ()),
            "pattern": stated,
            "name": read_name(item.path),
            "metadata": Named(None, _metadata_time(metadata)),
        }
        cameras = [(named.camera, origin) for origin, named in evidence.items() if named and named.camera]
        times = [(named.time, origin) for origin, named in evidence.items() if named and named.time]
        camera, camera_from = cameras[0] if cameras else _camera_from_place(item, is_video and not evidence["name"])
        if not times:
            return Labels(printable(camera), camera_from, None, None, zone_name(datetime.now(self.zone)), warnings)
        moment, time_from = times[0]
        if moment.tzinfo is None:
            moment = self._localised(moment, item, _metadata_time(metadata), warnings)
        elif self.zone_stated or not moment.utcoffset():
            moment = moment.astimezone(self.zone)  # UTC says when it was, but not what the site's clocks read.
        return Labels(printable(camera), camera_from, moment.timestamp(), time_from, zone_name(moment), warnings)

    def _localised(self, naive: datetime, item: Found, metadata: datetime | None, warnings: list[str]) -> datetime:
        moments = instants(naive, self.zone)
        if not moments:
            warnings.append(f"{naive} does not exist in {self.zone}, whose clocks went forward: check the time zone")
            return naive.replace(tzinfo=self.zone)
        if len(moments) == 2:
            # A recorder closes a file soon after it opens it, which tells the two apart.
            hints = [metadata.timestamp()] if metadata and metadata.tzinfo else []
            for hint in (*hints, item.modified / 1e9):
                for moment in moments:
                    if -60 <= hint - moment.timestamp() < 3540:
                        return moment
            warnings.append(f"{naive} came twice in {self.zone}: the first was taken. A sidecar can give the offset")
        return moments[0]


def _metadata_time(text: str | None) -> datetime | None:
    try:
        moment = _full_time(text) if text else None
    except UsageError:
        return None
    return moment if moment and moment.year >= _EARLIEST_YEAR else None


def _camera_from_place(item: Found, stem_is_a_name: bool) -> tuple[str, str]:
    """The nearest folder with a real name below the one given, else a video's own name, else the folder given."""
    below = item.path.relative_to(item.root).parts[:-1] if item.path != item.root else ()
    if folders := [name for name in below if is_camera_name(name)]:
        return folders[-1], "folder"
    if stem_is_a_name and is_camera_name(item.path.stem):
        return item.path.stem, "name"
    return next((name for name in reversed(item.path.parent.parts) if is_camera_name(name)), "camera"), "folder"
