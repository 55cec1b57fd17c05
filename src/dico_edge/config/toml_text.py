"""What the TOML parser does not offer: limits on a text's complexity, and the line on which each key stands."""

import re
from collections import Counter

# A key's path from the top of the file. A number is a place in a list, counted from 0.
Key = tuple[str | int, ...]

# The parser's memory grows with the square of a dotted key's length, and by about 1 kB for each table.
MOST_KEY_PARTS = 16
MOST_ITEMS = 100_000

_PART = r"""(?:[\w-]+|"[^"\\\n]*(?:\\.[^"\\\n]*)*"|'[^'\n]*')"""
_DOTTED = rf"{_PART}(?:[ \t]*\.[ \t]*{_PART})*"
_TOO_DEEP = re.compile(rf"(?:\.[ \t]*{_PART}[ \t]*){{{MOST_KEY_PARTS}}}")
_HEADER = re.compile(rf"[ \t]*(\[\[?)[ \t]*({_DOTTED})[ \t]*\]\]?\s*(?:#|$)")
_ASSIGNMENT = re.compile(rf"[ \t]*({_DOTTED})[ \t]*=")


def excess_in(text: str) -> str | None:
    """Why a text would be too costly to parse, if it would."""
    if found := _TOO_DEEP.search(text):
        line = text.count("\n", 0, found.start()) + 1
        return f"line {line} has a dotted key of more than {MOST_KEY_PARTS} parts"
    if sum(map(text.count, ".=[")) > MOST_ITEMS:  # Each table and key needs one of these characters.
        return f"it has more than {MOST_ITEMS:,} keys and values"
    return None


def _parts(dotted: str) -> Key:
    return tuple(part.strip("\"'") for part in re.findall(_PART, dotted))


def key_lines(text: str) -> dict[Key, int]:
    """The first line of each table, and of each key that begins a line. Keys inside { } are not listed."""
    lines: dict[Key, int] = {}
    entries: Counter[Key] = Counter()  # Of each [[list of tables]] so far.
    table: Key = ()
    for number, line in enumerate(text.split("\n"), start=1):
        if header := _HEADER.match(line):
            table = ()
            for part in _parts(header[2]):  # [alerts.headers] belongs to the latest [[alerts]].
                table += (entries[table] - 1, part) if entries[table] else (part,)
            if header[1] == "[[":
                entries[table] += 1
                table += (entries[table] - 1,)
            key = table
        elif assignment := _ASSIGNMENT.match(line):
            key = table + _parts(assignment[1])
        else:
            continue
        for length in range(1, len(key) + 1):
            lines.setdefault(key[:length], number)
    return lines
