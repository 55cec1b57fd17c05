"""The contact sheet: one HTML file that needs nothing else."""

import base64
import html
from collections.abc import Sequence
from importlib import resources

from dico_edge.base.text import clock, printable
from dico_edge.gallery.coverage import NO_STRONG_MATCH, sentences
from dico_edge.gallery.search import Hit, Searcher
from dico_edge.imaging.pictures import from_jpeg, to_jpeg
from dico_edge.imaging.resizing import lit, resize

A_LEAD = "A match is a lead for a person to check, not an identification."
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"


def _text(value: object) -> str:
    return html.escape(printable(value))


def _image(jpeg: bytes, alt: str, kind: str = "") -> str:
    return f'<img class="{kind}" alt="{alt}" src="data:image/jpeg;base64,{base64.b64encode(jpeg).decode()}">'


def _explanation(hit: Hit, jpeg: bytes) -> str:
    if not hit.slots:
        return ""
    crop = resize(from_jpeg(jpeg), 160, 68)
    levels = " · ".join(f"{name} {score:.3f}" for name, score in hit.levels.items())
    figures = "".join(
        f"<figure>{_image(to_jpeg(lit(crop, slot['map']), 80), f'Where slot {number} looked')}<figcaption>"
        f"<b>{slot['score']:.2f}</b><br>{'<br>'.join(_text(entry['word']) for entry in slot['words'])}"
        "</figcaption></figure>"
        for number, slot in enumerate(hit.slots, start=1)
    )
    return f'<p>{levels}</p><div class="slots">{figures}</div>'


def _card(searcher: Searcher, place: int, hit: Hit, scored: bool) -> str:
    context, crop = searcher.gallery_of(hit.id).pictures(hit.id)[:2]
    left, top, right, bottom = (100 * side for side in hit.view[1:])
    box = f"left:{left:.1f}%;top:{top:.1f}%;width:{right - left:.1f}%;height:{bottom - top:.1f}%"
    badge = (
        f'<span class="{"strong" if hit.strong else "weak"}">strength {hit.strength:.2f}</span> score {hit.score:.3f}'
    )
    when = [hit.time or "time unknown", *([f"{clock(hit.start)} to {clock(hit.end)}"] if hit.kind == "video" else [])]
    return (
        f'<li><div class="pictures">{_image(crop, "The person", "crop")}'
        f'<div class="frame">{_image(context, "The whole frame")}<i style="{box}"></i></div></div>'
        f"<h2>{place}. {_text(hit.camera)} <small>{badge if scored else ''}</small></h2><p>{' · '.join(when)}</p>"
        f'<p class="quiet">{_text(hit.source)} · {hit.id}</p>{_explanation(hit, crop)}</li>'
    )


def contact_sheet(
    searcher: Searcher,
    title: str,
    hits: Sequence[Hit],
    coverage: dict,
    notes: Sequence[str] = (),
    *,
    scored: bool = True,
) -> str:
    style = resources.files(__package__).joinpath("sheet.css").read_text()
    if scored and not any(hit.strong for hit in hits):
        notes = [NO_STRONG_MATCH if hits else "No sightings match the filters.", *notes]
    return (
        '<!doctype html><html lang="en"><meta charset="utf-8">'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">'
        f'<meta name="viewport" content="width=device-width"><title>{_text(title)}</title><style>{style}</style>'
        f"<h1>{_text(title)}</h1>"
        + "".join(f'<p class="note">{_text(note)}</p>' for note in notes)
        + f"<ol>{''.join(_card(searcher, place, hit, scored) for place, hit in enumerate(hits, start=1))}</ol><footer>"
        + "".join(f"<p>{_text(line)}</p>" for line in [*sentences(coverage, 50), A_LEAD])
        + "</footer></html>"
    )
