"""Deciding which camera recorded a file and when, from flags, a sidecar, its path and its metadata."""

from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path

from dico_edge.base.errors import DicoError, UsageError
from dico_edge.base.files import PathLike
from dico_edge.base.text import printable, span
from dico_edge.base.times import instants, zone_name, zone_named
from dico_edge.footage.metadata.camera_names import camera_of_place, is_camera_name
from dico_edge.footage.metadata.container_tags import EARLIEST_YEAR, ContainerTags
from dico_edge.footage.metadata.discovery import FoundFile
from dico_edge.footage.metadata.file_names import PathFacts, read_name
from dico_edge.footage.metadata.name_patterns import NamePattern
from dico_edge.footage.metadata.sidecars import full_time, read_sidecar

STATED = ("flag", "sidecar", "pattern")  # Origins that the user gave, which replace what a gallery holds.
# A name and the metadata agree within this. Some names give only the minute, and a file is closed a little after its
# last frame, so lower warns about sound files.
AGREED_SECONDS = 60.0
# A file's length may differ from the span in its name by this many seconds, or this share, with no warning. Recorders
# cut at keyframes, so the two are rarely equal.
SPAN_SECONDS = 3.0
SPAN_SHARE = 0.1
_ZONE_STEP_SECONDS, _MAX_ZONE_DIFFERENCE_SECONDS = 900, 26 * 3600


@dataclass(frozen=True)
class SourceLabels:
    """A source's camera and start time, and where each came from. The time is None if nothing states it."""

    camera: str
    camera_from: str  # flag, sidecar, pattern, name or folder
    recorded: float | None  # The first frame's Unix time.
    time_from: str | None  # flag, sidecar, pattern, name or metadata
    zone: str
    warnings: list[str] = field(default_factory=list)


class Labeller:
    """Labels files. Of the sources that give a camera or a time, the first wins: flag, sidecar, pattern, name."""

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
        self._flags = PathFacts(camera, full_time(start) if start else None)
        self.zone, self.zone_stated = zone_named(timezone), timezone is not None
        self._pattern = NamePattern(name_pattern) if name_pattern else None
        self._sidecar = read_sidecar(Path(sidecar)) if sidecar else {}

    def _row_key(self, path: Path) -> tuple[str, ...] | None:
        parts = tuple(part.casefold() for part in path.parts[1:])
        return next((parts[skip:] for skip in range(len(parts)) if parts[skip:] in self._sidecar), None)

    def check(self, files: list[FoundFile]) -> list[str]:
        """Refuse flags or sidecar rows that cannot be right for these files. Returns warnings for unused rows."""
        if self._flags.time and sum(not item.problem for item in files) > 1:
            raise UsageError("--start gives the time of one file. For several, use --sidecar or --name-pattern.")
        keys = [key for item in files if (key := self._row_key(item.path))]
        used: set[tuple[str, ...]] = set()
        for key in keys:
            if key in used:
                raise DicoError(f"The sidecar's row for {'/'.join(key)} fits several files. Add the folder to it.")
            used.add(key)
        return [f"The sidecar's row for {'/'.join(key)} matches no file." for key in self._sidecar if key not in used]

    def labels(self, item: FoundFile, metadata: str | None, is_video: bool) -> SourceLabels:
        """A file's labels. `metadata` is what its container or EXIF says, from `ContainerTags.as_text`."""
        warnings: list[str] = []
        embedded, in_name = ContainerTags.from_text(metadata), read_name(item.path, self.zone)
        stated = self._pattern.read(item.path, self.zone) if self._pattern else None
        if self._pattern and not stated:
            warnings.append("the name does not fit the name pattern")
        evidence = {
            "flag": self._flags,
            "sidecar": self._sidecar.get(self._row_key(item.path) or ()) or PathFacts(),
            "pattern": stated or PathFacts(),
            "name": in_name or PathFacts(),
        }
        time_from = next((origin for origin, named in evidence.items() if named.time), "name")
        moment = evidence[time_from].time
        if time_from in ("pattern", "name"):
            moment, time_from = self._reconciled(evidence[time_from], time_from, embedded, item, warnings)
        warnings += _span_warnings(evidence["name"].span, embedded.seconds)
        camera, camera_from = _camera(evidence, item, is_video and (in_name is None or in_name.is_of_folder))
        if moment is None:
            return SourceLabels(
                printable(camera), camera_from, None, None, zone_name(datetime.now(self.zone)), warnings
            )
        if moment.tzinfo is None:
            moment = self._localised(moment, item, embedded.moment(), warnings)
        elif self.zone_stated or not moment.utcoffset():
            moment = moment.astimezone(self.zone)  # UTC says when it was, but not what the site's clocks read.
        return SourceLabels(printable(camera), camera_from, moment.timestamp(), time_from, zone_name(moment), warnings)

    def _reconciled(
        self, named: PathFacts, origin: str, embedded: ContainerTags, item: FoundFile, warnings: list[str]
    ) -> tuple[datetime | None, str]:
        """Choose between the time in the path and the time in the metadata. Returns it with its origin."""
        inside = embedded.moment()
        if named.choices:
            named = self._chosen(named, self._stamps(inside) if inside else [], item, warnings)
        if named.time and named.time.year < EARLIEST_YEAR:
            warnings.append(f"the name's time, {named.time}, is from a clock that was never set, and was not used")
            named = PathFacts()
        if named.time is None or (inside and named.is_of_folder):
            warnings += [embedded.doubt] if inside and embedded.doubt else []
            return inside, "metadata"
        warnings += [named.doubt] if named.doubt else []
        if named.is_of_folder:
            warnings.append(f"only its folder gives a time, {named.time}, which may not be when this file began")
        if inside is None:
            return named.time, origin
        # The metadata's time may be that of the recording's start or of its end.
        latest = max(embedded.seconds or 0, named.span or 0) + AGREED_SECONDS
        leads = [theirs - ours for ours in self._stamps(named.time) for theirs in self._stamps(inside)]
        if any(-AGREED_SECONDS <= lead <= latest for lead in leads):
            return named.time, origin
        off_zone = abs((leads[0] + _ZONE_STEP_SECONDS / 2) % _ZONE_STEP_SECONDS - _ZONE_STEP_SECONDS / 2)
        by_a_zone = off_zone <= AGREED_SECONDS and _ZONE_STEP_SECONDS < abs(leads[0]) <= _MAX_ZONE_DIFFERENCE_SECONDS
        content_wins = origin == "name" and by_a_zone and embedded.zone_is_sure and not named.time.tzinfo
        taken = "the name seems to be in another zone, so the metadata's" if content_wins else "the name's"
        warnings.append(
            f"the name says {self._shown(named.time)} and the metadata {self._shown(inside)}: {taken} was taken. "
            "A sidecar or --start settles it"
        )
        return (inside, "metadata") if content_wins else (named.time, origin)

    def _chosen(self, named: PathFacts, hints: list[float], item: FoundFile, warnings: list[str]) -> PathFacts:
        """Settle an ambiguous date, such as 7-4-2026, by the metadata or the modification time."""
        for hint in (*hints, item.modified / 1e9):
            for choice in named.choices:
                if abs(hint - self._stamps(choice)[0]) < 86400:
                    return replace(named, time=choice)
        days = " or ".join(f"{choice:%Y-%m-%d}" for choice in named.choices)
        outcome = "the first was taken" if named.time else "it was not used"
        warnings.append(f"the name's date could be {days}, and {outcome}: --name-pattern gives the order")
        return named

    def _stamps(self, moment: datetime) -> list[float]:
        return [moment.replace(tzinfo=moment.tzinfo or self.zone, fold=fold).timestamp() for fold in (0, 1)]

    def _shown(self, moment: datetime) -> str:
        return f"{moment.astimezone(self.zone) if moment.tzinfo else moment:%Y-%m-%d %H:%M:%S}"

    def _localised(self, naive: datetime, item: FoundFile, metadata: datetime | None, warnings: list[str]) -> datetime:
        """Put a naive time in the site's zone, allowing for the hours that daylight saving skips and repeats."""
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


def _camera(evidence: dict[str, PathFacts], item: FoundFile, stem_is_a_name: bool) -> tuple[str, str]:
    in_name = evidence["name"]
    for origin, named in evidence.items():
        if named.camera and not (named is in_name and named.camera.isdigit()):  # A folder's name says more.
            return named.camera, origin
    stem = item.path.stem if stem_is_a_name and is_camera_name(item.path.stem) else None
    return camera_of_place(item, in_name.time, in_name.camera or stem)


def _span_warnings(named: float | None, seconds: float | None) -> list[str]:
    if not (named and seconds) or abs(named - seconds) <= max(SPAN_SECONDS, SPAN_SHARE * named):
        return []
    cause = "a time-lapse, or parts are missing" if named > seconds else "slowed down, or its frame rate is wrong"
    return [f"the name spans {span(named)} and the file {span(seconds)}: if it is {cause}, times within it are off"]
