"""Filling the reports' templates. Every value is escaped, so users' text stays text."""

import base64
from collections.abc import Sequence

import jinja2

from dico_edge.base.text import clock, hundredths, printable, span
from dico_edge.searching.people import when
from dico_edge.searching.results import as_asked, fit_in_words, place_of


def data_address(data: bytes) -> str:
    return f"data:image/jpeg;base64,{base64.b64encode(data).decode()}"


def _box(row: Sequence[float]) -> str:
    """A row of a path, as the style of an outline over its frame."""
    left, top, right, bottom = (100 * side for side in row[1:])
    return f"left:{left:.1f}%;top:{top:.1f}%;width:{right - left:.1f}%;height:{bottom - top:.1f}%"


def _moment(time: str) -> str:
    return f"{time[:10]} {time[11:19]} UTC{time[19:]}"


_templates = jinja2.Environment(
    loader=jinja2.PackageLoader("dico_edge.reports"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    finalize=printable,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.globals |= {"as_asked": as_asked, "fit_in_words": fit_in_words}
_templates.filters |= {"jpeg": data_address, "box": _box, "moment": _moment, "place": place_of}
_templates.filters |= {"clock": clock, "hundredths": hundredths, "span": span, "when": when}


def render(template: str, **values: object) -> str:
    return _templates.get_template(template).render(values)
