"""Takes out what a witness is not sure of. "Not sure about a hat" asks neither for a hat nor against one."""

import re

from dico_edge.scoring.reading.editing import Edit, LeftOut, edited
from dico_edge.scoring.reading.terms import PhraseSpan, Term, find_spans, run_of_qualities, split_terms
from dico_edge.scoring.vocabulary import vocabulary

_NOT = r"(?:(?:do|does|did|can|could|was|is|am)(?: ?not|n?['\u2019]?t)|not|unable to|hard to)"
_DOUBT = re.compile(
    rf"(?i)\b(?:(?:(?:i|we)(?:['\u2019]m| am)? )?(?P<ignorance>"
    rf"{_NOT} (?:(?:too|really|quite|100%|be) )?"
    r"(?:sure|certain|clear|know|known|remember|recall|tell|say|see|notice|think|confirm|make out)|"
    r"no idea|unsure|uncertain|dunno|unclear(?! (?!if|whether|about|what)\w)|"
    r"(?:unknown|unconfirmed)(?! (?:\w+ ){0,2}(?:(?:fe)?male|(?:wo)?man|person|suspect|boy|girl|youth|child)\b))|"
    r"may or may not|with or without|whether or not|maybe|perhaps|possibl[ey]|"
    r"(?:may|might|could)(?= (?:not|also|be|have)))\b"
    r"|(?<!\S)\?(?=\w)"
)
_SECOND_GUESS = re.compile(r"(?i)\b(\w+),? or (?:maybe|perhaps|possibly) ")
# What may stand between a word of doubt and the thing that is doubted, beside the vocabulary's links.
_BETWEEN = frozenset(
    {"about", "if", "whether", "re", "he", "she", "they", "it", "there", "is", "was", "were", "been", "also", "some"}
    | {"what", "which", "that", "as", "carried", "wore", "colour", "color", "type", "no", "not", "without", ":"}
)
_CLAUSE_ENDS = (",", ".", ";", "!", "?", ")", "but", "though")


def _doubted_after(terms: list[Term], spans: list[PhraseSpan], first: int) -> int | None:
    """Find the last term of what is doubted from term `first` on: one phrase, or several with "or" between."""
    ends, last, place = {span.first: span.last for span in spans}, None, first
    while place < len(terms):
        if place in ends or (terms[place].describes and terms[place].text not in _BETWEEN):
            inside = next((span.last for span in spans if span.first <= place <= span.last), None)
            last = run_of_qualities(terms, place, 1) if inside is None else inside
            following = [term.text for term in terms[last + 1 : last + 3]]
            if following == ["or", "not"]:
                return last + 2
            # After "and", only a bare thing is doubted too: "a hat and bag", but not "and blue jeans".
            is_listed = following[:1] == ["and"] and any(
                span.first == span.last == last + 2 + (following[-1] in ("a", "the")) for span in spans
            )
            if following[:1] not in (["or"], ["/"]) and not is_listed:
                break
            place = last + 2
        elif terms[place].text in _BETWEEN or terms[place].text in vocabulary().links:
            place += 1
        else:
            break
    return last


def _scope(cue: re.Match[str], terms: list[Term], spans: list[PhraseSpan]) -> Edit | None:
    """Find the words that a word of doubt takes with it."""
    before = [term for term in terms if term.end <= cue.start()]
    after = next((place for place, term in enumerate(terms) if term.start >= cue.end()), len(terms))
    if (last := _doubted_after(terms, spans, after)) is not None:
        return Edit(cue.start(), terms[last].end)
    if after == len(terms) or terms[after].text in _CLAUSE_ENDS:  # "a hat, maybe"
        while before and before[-1].text in (",", "(", "?", ":", "but", "is", "was"):
            before.pop()
        if span := next((span for span in spans if span.last == len(before) - 1), None):
            return Edit(terms[span.first].start, cue.end() + cue.string.startswith(")", cue.end()))
    if not cue["ignorance"]:
        return None
    while after < len(terms) and terms[after].text in _BETWEEN | vocabulary().links:  # "not sure of his age"
        after += 1
    is_word = after < len(terms) and terms[after].text not in _CLAUSE_ENDS
    return Edit(cue.start(), terms[after if is_word else after - 1].end)


def _queried(text: str, terms: list[Term], spans: list[PhraseSpan]) -> list[Edit]:
    """Find the phrases with a question mark of their own: "red coat, hat?", but not "a man in a red coat?"."""
    edits = []
    for span in spans if len(spans) > 1 else ():
        mark = re.match(r"\s?(?:\(\?+\)|\?+(?!\w))", text[terms[span.last].end :])
        before = {term.text for term in terms[max(span.first - 2, 0) : span.first]}
        ends_a_question = before & {"in", "with", "wearing", "carrying"} or terms[0].text in ("have", "did", "who")
        if mark and ("(" in mark[0] or not ends_a_question):
            first = span.first - (span.first > 0 and terms[span.first - 1].text in vocabulary().negators)
            edits.append(Edit(terms[first].start, terms[span.last].end + mark.end()))
    return edits


def _both_colours(match: re.Match[str]) -> str:
    """ "Black or maybe blue" offers two colours."""
    return f"{match[1]} or " if (match[1].lower(),) in vocabulary().colours else match[0]


def without_doubts(text: str) -> tuple[str, list[LeftOut]]:
    text = _SECOND_GUESS.sub(_both_colours, text)
    cues = list(_DOUBT.finditer(text))
    if not cues and "?" not in text:
        return text, []
    terms = split_terms(text)
    spans = find_spans(text, terms)
    edits: list[Edit] = []
    for edit in sorted(filter(None, [*(_scope(cue, terms, spans) for cue in cues), *_queried(text, terms, spans)])):
        if edits and edit.start < edits[-1].end:
            edits[-1] = edits[-1]._replace(end=max(edit.end, edits[-1].end))
        else:
            edits.append(edit)
    left_out = [LeftOut(text[edit.start : edit.end], "doubt") for edit in edits]
    return edited(text, edits, with_lead_ins=True), left_out
