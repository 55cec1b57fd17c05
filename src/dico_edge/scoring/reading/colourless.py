"""Takes the colours out of a description, for people in footage that has none."""

import re
from dataclasses import replace

from dico_edge.scoring.reading.editing import ANYBODY
from dico_edge.scoring.reading.parser import Reading
from dico_edge.scoring.reading.terms import ANY_GARMENT, JOINERS, split_terms

_COLOUR_QUALITIES = {"colour", "color", "coloured", "colored", "bright", "neon", "deep", "hot"}
_BARE_NOUNS = (*ANY_GARMENT, "haired")  # They say nothing once their colour has gone.
_LEADS = {"in", "all", "wearing", "wears", "dressed", "is", "are", "was", "were", "and", "he", "she"}


def _without_colours(text: str) -> str:
    """ "A man in red, with a black and white bag" becomes "A man, with a bag"."""
    terms = split_terms(text)
    gone = {place for place, term in enumerate(terms) if term.colour or term.text in _COLOUR_QUALITIES}
    gone |= {place + 1 for place in gone if place + 2 in gone and terms[place + 1].text in JOINERS[:2] + JOINERS[3:]}
    for place in sorted(gone):
        after = terms[place + 1] if place + 1 < len(terms) else None
        if place + 1 in gone or (after and (after.describes or (after.thing and after.text not in _BARE_NOUNS))):
            continue
        if after and after.text in _BARE_NOUNS:
            gone.add(place + 1)
        while place >= 0 and (place in gone or terms[place].text in _LEADS):  # No noun follows: "dressed in red".
            gone.add(place)
            place -= 1
    for place in sorted(gone, reverse=True):
        text = text[: terms[place].start] + text[terms[place].end :].removeprefix("-")
    text = re.sub(r"\b([Aa])n(?=\s\s+[^aeiou\s])", r"\1", text)
    return re.sub(r" (?=[,.;])", "", " ".join(text.split())).strip(" ,;")


def without_colours(reading: Reading) -> Reading:
    """Return the reading itself if it names no colour. An exclusion of a coloured thing goes whole."""
    if reading.foreign or not any(phrase.colours for phrase in reading.phrases):
        return reading
    phrases = [
        replace(phrase, text=_without_colours(phrase.text).replace("and ", "") or phrase.kind, colours=())
        if phrase.colours
        else phrase
        for phrase in reading.phrases
        if phrase.kind and (phrase.wanted or not phrase.colours)
    ]
    sentence = _without_colours(reading.sentence)
    return replace(reading, sentence=sentence if re.search(r"\w", sentence) else ANYBODY, phrases=phrases)
