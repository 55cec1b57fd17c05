"""Coverage in words."""

from dico_edge.base.text import clock, counted, span
from dico_edge.searching.results import CameraCoverage, Coverage, CoverageGap, place_of


def _amount(camera: CameraCoverage) -> str:
    amounts = [span(camera["seconds"])] if camera["seconds"] or not camera["stills"] else []
    if camera["stills"]:
        amounts.append(counted(camera["stills"], "still"))
    return " and ".join(amounts)


def _gap_in_words(gap: CoverageGap) -> str:
    if gap["since"]:
        when = f"{gap['since']} to {gap['until']}"
    else:
        when = f"{clock(gap['start'] or 0)} to {clock(gap['end'] or 0)} of {gap['source']}"
    return f"Gap on {place_of(gap)}, {when} ({span(gap['seconds'])}): {gap['cause']}."


def sentences(found: Coverage, most: int = 5) -> list[str]:
    """Coverage in words, for the terminal, the page and reports."""

    def first_of(lines: list[str], count: int, things: str) -> list[str]:
        rest = count - len(lines)
        return lines + ([f"And {rest:,} more {things}."] if rest > 0 else [])

    cameras = found["cameras"]
    named = ", ".join(f"{place_of(camera)} ({_amount(camera)})" for camera in cameras[: 4 * most])
    if len(cameras) > 4 * most:
        named += " and others"
    lines = [f"Covers {span(found['seconds'])} of video on {counted(len(cameras), 'camera')}{named and ': '}{named}."]
    lines += [
        f"Not searched: the site {each['site']} {each['cause']}." for each in found.get("sites", ()) if each["cause"]
    ]
    lines += first_of([_gap_in_words(gap) for gap in found["gaps"][:most]], found["gaps_count"], "gaps")
    unread = [f"Not searched: {entry['source']}: {entry['cause']}." for entry in found["skipped"][:most]]
    lines += first_of(unread, found["skipped_count"], "files not searched")
    notes = [f"Note on {entry['source']}: {entry['warning']}." for entry in found["warnings"][:most]]
    lines += first_of(notes, found["warnings_count"], "warnings")
    if found["undated_left_out"]:
        lines.append(f"The time filter left out {counted(found['undated_left_out'], 'undated sighting')}.")
    if found["erased"]:
        lines.append(f"{counted(found['erased'], 'sighting')} erased.")
    return lines
