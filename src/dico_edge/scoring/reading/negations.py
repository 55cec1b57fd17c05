"""Rewrites the rarer ways to say no with "no", "not" or "without", which are all that the parser looks for."""

import re

from dico_edge.scoring.reading.terms import ANY_GARMENT, Term, split_terms
from dico_edge.scoring.vocabulary import vocabulary

_LOOK_AHEAD = 60  # Characters, which hold the first few words of what is denied.
# Each is rewritten only where a thing, a colour or a quality follows.
_BEFORE_A_THING = [
    (re.compile(f"(?i){pattern}"), plain)
    for pattern, plain in (
        (r"\b(?:(?:in|with|wearing) )?(?:an? )?non[- ]?", "not "),
        (r"\b(?:in |wearing )?(?:anything|any colou?r|anyone|anybody) but ", "not "),
        (r"\b(?:no longer|nobody|no[- ]one) ", "not "),
        (r"\b(?:no (?:sign|trace|evidence) of|no obvious|zero|nil) ", "no "),
        (r"\b(?:no|not|without)\s*[:=-]\s*", "without "),
        (
            r"\b(?:minus|sans|exclud(?:e|ing)|excl\.?|lack(?:s|ing|ed| of)|rather than|instead of|"
            r"(?:took|taken|taking) off|removed|ditched|discarded|missing(?= (?:a|an|his|her|their) )):? ",
            "without ",
        ),
        (r"(?:^|(?<=[\s,;(]))(?<!\bt )[-!~\u2013\u2212](?=[a-z\"])(?!sleev)", "no "),
    )
]
_EXCEPT = re.compile(r"(?i)\b(?:except(?: for)?|other than|apart from) ")
_SUFFIXED = re.compile(r"(?i)\b([a-z]+?)(?:-?less|-free)\b")
_BULLET = re.compile(r"(?m)^[ \t]*-")


def _first_noted(text: str) -> Term | None:
    """Find the thing, colour or quality with which a text begins, after words such as "wearing a"."""
    terms = (term for term in split_terms(text[:_LOOK_AHEAD]) if term.text not in vocabulary().links)
    term = next(terms, None)
    return term if term and (term.thing or term.describes or term.text == "plain") else None


def _exception(match: re.Match[str]) -> str:
    """An exception rules a thing out in "any coat except a red one", but adds it in "all black except white shoes"."""
    before = split_terms(re.split(r"[.;]", match.string[: match.start()])[-1].rstrip(" ,"))
    words = {term.text for term in before}
    is_choice = any(word.startswith(("any", "everyone", "everybody")) for word in words)
    follows_an_outfit = bool(before) and bool(before[-1].colour or before[-1].text in ANY_GARMENT)
    adds = follows_an_outfit or "for" in match[0].lower() or words & {"all", "entirely", *vocabulary().negators}
    return "without " if (is_choice or not adds) and _first_noted(match.string[match.end() :]) else match[0]


def _suffixed(match: re.Match[str]) -> str:
    """ "Bagless" is "no bag", but "sleeveless" is a quality."""
    return f"no {match[1]}" if (match[1].lower(),) in vocabulary().things else match[0]


def with_plain_negations(text: str) -> str:
    if "\n" in text.strip():  # Dashes that begin lines are a list's bullets.
        text = _BULLET.sub("*", text)
    for pattern, plain in _BEFORE_A_THING:
        for match in reversed(list(pattern.finditer(text))):
            if _first_noted(text[match.end() :]):
                text = text[: match.start()] + plain + text[match.end() :]
    return _SUFFIXED.sub(_suffixed, _EXCEPT.sub(_exception, text))
