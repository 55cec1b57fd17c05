"""Sightings as a CSV file whose cells stay text in a spreadsheet."""

import csv
import io
import re
from collections.abc import Iterable, Sequence

from dico_edge.base.text import printable
from dico_edge.searching.results import Hit, PartFit, as_asked

_FORMULA = re.compile(r"\s*[=+\-@\uff1d\uff0b\uff0d\uff20]")
_NUMBER = re.compile(r"(?i)\s*[\d.,]+(e[+-]?\d+)?\s*")  # An id such as 12e4 would be rounded away.
_COLUMNS = ("rank", "id", "person", "camera", "time", "start", "end", "score", "strength", "strong", "parts", "source")


def _cell(value: object) -> object:
    """A leading apostrophe keeps text that a spreadsheet would run or convert."""
    if not isinstance(value, str):
        return value
    text = printable(value)
    return f"'{text}" if _FORMULA.match(text) or _NUMBER.fullmatch(text) else text


def as_csv(header: Sequence[str], rows: Iterable[Sequence[object]]) -> bytes:
    """With the mark by which Excel knows UTF-8. Text is quoted, so that no other separator can split it."""
    out = io.StringIO()
    csv.writer(out).writerow(header)
    csv.writer(out, quoting=csv.QUOTE_NONNUMERIC).writerows([_cell(value) for value in row] for row in rows)
    return out.getvalue().encode("utf-8-sig")


def _fit(part: PartFit) -> object:
    return part["fit"] if part["judged"] else "cannot tell"


def _row(rank: int, hit: Hit) -> Sequence[object]:
    parts = "; ".join(f"{as_asked(part['text'], part['wanted'])} {_fit(part)}" for part in hit.parts)
    seen = hit.id, hit.person, hit.camera, hit.time, hit.start, hit.end
    return rank, *seen, hit.score, hit.strength, hit.strong, parts, hit.source


def hits_csv(hits: Sequence[Hit]) -> bytes:
    sites = any(hit.site for hit in hits)
    rows = ((*_row(rank, hit), *[hit.site] * sites) for rank, hit in enumerate(hits, start=1))
    return as_csv((*_COLUMNS, *["site"] * sites), rows)
