"""What a search looked at, and what it could not."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from dico_edge.base.text import clock, counted, span
from dico_edge.base.times import iso
from dico_edge.gallery.filters import Catalogue, Filter, Source

NO_STRONG_MATCH = "No strong match. The nearest sightings are shown."
MOST_LISTED = 200  # Of each list; the counts are always whole.
SEAM_SECONDS = 2.0  # Names give times to the second, so files that follow each other can seem this far apart.
Stretch = tuple[float, float]


def _allowed(chosen: Filter, source: Source, start: float, end: float) -> float | None:
    """How many seconds of a stretch of a source the filter takes in; None if it misses it."""
    if not chosen.is_timed:
        return end - start
    if source.recorded is None:
        return None
    first, last = source.recorded + start, source.recorded + end
    windows = chosen.windows(source.zone, first, last)
    shared = np.minimum(windows[:, 1], last) - np.maximum(windows[:, 0], first)
    return float(shared[shared >= 0].sum()) if (shared >= 0).any() else None


def _merged(stretches: list[Stretch], seam: float = 0.0) -> list[Stretch]:
    merged: list[Stretch] = []
    for start, end in sorted(stretches):
        if merged and start <= merged[-1][1] + seam:
            merged[-1] = (merged[-1][0], max(end, merged[-1][1]))
        else:
            merged.append((start, end))
    return merged


def _gap(source: Source, start: float, end: float, cause: str) -> dict[str, Any]:
    times = [None if source.recorded is None else iso(source.recorded + at, source.zone) for at in (start, end)]
    place = {"camera": source.camera, "source": source.path, "start": round(start, 3), "end": round(end, 3)}
    return place | {"since": times[0], "until": times[1], "seconds": round(end - start, 3), "cause": cause}


def _between_recordings(chosen: Filter, sources: list[Source]) -> Iterator[dict[str, Any]]:
    """Times with no footage from one camera: between its recordings, and out to the ends of the period asked for."""
    dated = [(s.recorded, s.recorded + s.seconds) for s in sources if s.recorded is not None and s.kind != "still"]
    if not dated:
        return
    ends = [(at, at) for at in (chosen.since, chosen.until) if at is not None]
    recorded, source = _merged(dated + ends, SEAM_SECONDS), sources[0]
    for (_, start), (end, _) in pairwise(recorded):
        windows = chosen.windows(source.zone, start, end)
        if (np.minimum(windows[:, 1], end) > np.maximum(windows[:, 0], start)).any():
            place = {"camera": source.camera, "source": None, "start": None, "end": None}
            times = {"since": iso(start, source.zone), "until": iso(end, source.zone)}
            yield place | times | {"seconds": round(end - start, 3), "cause": "no footage"}


def coverage(catalogues: Sequence[Catalogue], chosen: Filter) -> dict[str, Any]:
    by_camera: dict[str, list[Source]] = defaultdict(list)
    totals: dict[str, dict[str, Any]] = {}
    gaps, notes, skipped = [], [], []
    for catalogue in catalogues:
        holes = defaultdict(list)
        for owner, *hole in catalogue.gaps:
            holes[owner].append(hole)
        skipped += [{"source": path, "cause": cause} for path, cause in catalogue.unread]
        for source in filter(chosen.takes_camera, catalogue.sources.values()):
            by_camera[source.camera].append(source)
            total = totals.setdefault(source.camera, {"camera": source.camera, "seconds": 0.0, "stills": 0})
            seconds = _allowed(chosen, source, 0, source.seconds)
            if seconds is None:
                continue
            own = [(start, min(end, source.seconds), cause) for start, end, cause in holes[source.id]]
            unread = sum(_allowed(chosen, source, *hole) or 0 for hole in _merged([hole[:2] for hole in own]))
            total["seconds"] = round(total["seconds"] + max(0.0, seconds - unread), 3)
            total["stills"] += source.kind == "still"
            gaps += [_gap(source, *hole) for hole in own if _allowed(chosen, source, *hole[:2]) is not None]
            notes += [{"source": source.path, "warning": warning} for warning in source.warnings]
            if not source.complete and source.kind == "video":
                skipped.append({"source": source.path, "cause": f"indexed only as far as {clock(source.seconds)}"})
    for sources in by_camera.values():
        gaps += _between_recordings(chosen, sources)
    seconds = sum(total["seconds"] for total in totals.values())
    found: dict[str, Any] = {"hours": round(seconds / 3600, 4), "seconds": round(seconds, 3)}
    found |= {"cameras": [totals[name] for name in sorted(totals)], "erased": sum(each.erased for each in catalogues)}
    gaps.sort(key=lambda gap: -gap["seconds"])
    for name, entries in (("gaps", gaps), ("skipped", skipped), ("warnings", notes)):
        found |= {name: entries[:MOST_LISTED], f"{name}_count": len(entries)}
    return with_undated(found, 0)


def with_undated(found: dict[str, Any], left_out: int) -> dict[str, Any]:
    found = found | {"undated_left_out": left_out}
    return found | {"summary": sentences(found)}


def sentences(found: dict[str, Any], most: int = 5) -> list[str]:
    """Coverage in words, for the terminal, the page and reports."""

    def amount(camera: dict[str, Any]) -> str:
        stills = [counted(camera["stills"], "still")] if camera["stills"] else []
        return " and ".join(([span(camera["seconds"])] if camera["seconds"] or not stills else []) + stills)

    def when(gap: dict[str, Any]) -> str:
        if gap["since"]:
            return f"{gap['since']} to {gap['until']}"
        return f"{clock(gap['start'])} to {clock(gap['end'])} of {gap['source']}"

    cameras = found["cameras"]
    named = ", ".join(f"{camera['camera']} ({amount(camera)})" for camera in cameras[: 4 * most])
    more = " and others" if len(cameras) > 4 * most else ""
    lines = [
        f"Covers {span(found['seconds'])} of video on {counted(len(cameras), 'camera')}{named and ': '}{named}{more}."
    ]
    listed = {
        "gaps": [
            f"Gap on {gap['camera']}, {when(gap)} ({span(gap['seconds'])}): {gap['cause']}." for gap in found["gaps"]
        ],
        "skipped": [f"Not searched: {entry['source']}: {entry['cause']}." for entry in found["skipped"]],
        "warnings": [f"Note on {entry['source']}: {entry['warning']}." for entry in found["warnings"]],
    }
    for name, entries in listed.items():
        lines += entries[:most]
        if (rest := found[f"{name}_count"] - len(entries[:most])) > 0:
            lines.append(f"And {rest:,} more {'files not searched' if name == 'skipped' else name}.")
    if found["undated_left_out"]:
        lines.append(f"The time filter left out {counted(found['undated_left_out'], 'undated sighting')}.")
    if found["erased"]:
        lines.append(f"{counted(found['erased'], 'sighting')} erased.")
    return lines
