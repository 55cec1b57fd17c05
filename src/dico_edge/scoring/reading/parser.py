"""Parses a description into phrases, exclusions, and the sentence that is left for the text encoder."""

import re
from dataclasses import dataclass, field, replace

from dico_edge.base.errors import UsageError
from dico_edge.scoring.reading.ages import with_ages
from dico_edge.scoring.reading.companions import without_companions
from dico_edge.scoring.reading.doubts import without_doubts
from dico_edge.scoring.reading.editing import ANYBODY, LeftOut
from dico_edge.scoring.reading.forms import as_prose
from dico_edge.scoring.reading.languages import is_foreign
from dico_edge.scoring.reading.negations import with_plain_negations
from dico_edge.scoring.reading.shorthand import expand_codes, with_plain_separators, without_race
from dico_edge.scoring.reading.terms import TOKEN, Phrase, PhraseSpan, Term, find_spans, plain_word, split_terms
from dico_edge.scoring.reading.typos import mended
from dico_edge.scoring.vocabulary import vocabulary

MAX_CHARACTERS = 2000
# Typos are corrected only if this share of a description's words are in the vocabulary, or one typo from it.
MIN_KNOWN_WORD_SHARE = 0.6


@dataclass(frozen=True)
class Reading:
    """A parsed description."""

    sentence: str  # With typos mended, shorthand written out, and exclusions and `left_out` taken out.
    phrases: list[Phrase] = field(default_factory=list)
    mended: dict[str, str] = field(default_factory=dict)  # From what was typed to what was read.
    other_words: list[str] = field(default_factory=list)  # In no phrase: they count through the sentence alone.
    ignored: list[str] = field(default_factory=list)  # Excluded but not known, so they do not count at all.
    foreign: bool = False  # In another language, so only its sentence counts, exactly as it was typed.
    left_out: list[LeftOut] = field(default_factory=list)  # Words that ask for nothing, such as a companion's clothes.

    @property
    def is_bare(self) -> bool:
        """Whether it asks for nothing but a person, beside its exclusions."""
        return not self.other_words and all(each.part == "person" or not each.wanted for each in self.phrases)


def check_query(text: str) -> None:
    if len(text) > MAX_CHARACTERS:
        raise UsageError(f"The description has {len(text):,} characters, and the limit is {MAX_CHARACTERS:,}.")
    if not any(character.isalnum() for character in text):
        raise UsageError('The description is empty. Say what the person wears: "a woman in a red jacket".')


def _mends(words: list[str]) -> dict[str, str]:
    """Map each misspelt word to its correction."""
    unknown = {word for word in words if word not in vocabulary().known}
    return {word: meant for word in sorted(unknown) if (meant := mended(word))}


def _excluded_by(terms: list[Term], spans: list[PhraseSpan], negator: int) -> list[PhraseSpan]:
    """Find the phrases that a negator excludes: "no hat", "not wearing a hat, scarf or bag", "without hat and bag"."""
    reached: list[PhraseSpan] = []
    listed: list[PhraseSpan] = []  # After commas. They are excluded only if the list ends with "or".
    last = negator
    for span in spans:
        if span.first <= negator:
            continue
        between = [term.text for term in terms[last + 1 : span.first]]
        joiners = [word for word in between if word not in vocabulary().links]
        if not reached:
            if joiners:
                break
            reached.append(span)
        elif joiners and set(joiners) <= {"or", "nor", "/", ","} and joiners != [","]:
            reached, listed = [*reached, *listed, span], []
        elif between == ["and"] and terms[negator].text == "without" and span.first == span.last and not listed:
            reached.append(span)
        elif joiners == [","]:
            listed.append(span)
        else:
            break
        last = span.last
    return reached


def _unknown_exclusion(terms: list[Term], negator: int) -> int:
    """Find the last term that a negator denies when it denies no known phrase: "no collar", "not very tall"."""
    words, place = vocabulary(), negator + 1
    while place < len(terms) and terms[place].text in words.links:
        place += 1
    if place < len(terms) and terms[place].denied:
        while place + 1 < len(terms) and terms[place + 1].denied:
            place += 1
        return place
    while place < len(terms) and terms[place].describes:
        place += 1
    noun = terms[place].text if place < len(terms) else ""
    follows_an_article = terms[place - 1].text in ("a", "the", "his", "her", "their")  # "nothing on his head"
    is_unknown = noun.isalpha() and (noun not in words.known or (follows_an_article and noun in words.plain))
    return place if is_unknown else place - 1


def _without(text: str, terms: list[Term], removed: list[range]) -> str:
    """Remove runs of terms from the text, each with the linking words before it, such as "and is wearing"."""
    leads = {
        "with",
        "and",
        "but",
        "is",
        "was",
        "does",
        "did",
        "has",
        "wearing",
        "carrying",
        "who",
        "he",
        "she",
        ",",
        "(",
    }
    for run in reversed(removed):
        first = run.start
        while first and terms[first - 1].text in leads and not any(first - 1 in other for other in removed):
            first -= 1
        text = text[: terms[first].start].rstrip() + text[terms[run[-1]].end :]
    text = re.sub(r"^[\s,;]*(?:(?:and|but)\s+)?", "", text).rstrip(" ,;")
    return text if any(character.isalnum() for character in text) else ANYBODY


def _typed_words(text: str) -> list[str]:
    return [token.lower() for token in TOKEN.findall(text) if token[0].isalpha()]


def is_in_another_language(text: str) -> bool:
    return is_foreign([plain_word(word) for word in _typed_words(text)])


def _in_plain_words(text: str) -> tuple[str, list[LeftOut]]:
    """Rewrite forms and rarer negations as plain prose, and take out the words that ask for nothing."""
    text, of_race = without_race(text)
    text, unanswered = as_prose(text)
    text, of_others = without_companions(with_plain_separators(with_plain_negations(text)))
    text, doubted = without_doubts(text)
    return text, [*of_race, *unanswered, *of_others, *doubted]


def read(text: str) -> Reading:
    """Parse a description, correcting its typos and taking its exclusions out of the sentence."""
    words = vocabulary()
    if is_in_another_language(text):  # German's "Jacke" is no typo, and its "hat" is not worn.
        return Reading(text, other_words=list(dict.fromkeys(_typed_words(text))), foreign=True)
    text, codes = expand_codes(text)
    typed = _typed_words(text)
    mends = _mends(typed)
    known = sum(plain_word(word) in words.known or word in mends for word in typed)
    is_english = known >= MIN_KNOWN_WORD_SHARE * len(typed)
    if not is_english:
        mends = {}
    changes = words.short_for | mends
    text, left_out = _in_plain_words(TOKEN.sub(lambda token: changes.get(token[0].lower(), token[0]), text))
    terms = split_terms(text)
    spans = find_spans(text, terms)
    unwanted: list[PhraseSpan] = []
    removed: list[range] = []
    ignored = []
    for place, term in enumerate(terms):
        if term.text not in words.negators or (removed and place in removed[-1]):
            continue
        if reached := _excluded_by(terms, spans, place):
            unwanted += reached
            removed.append(range(place, reached[-1].last + 1))
        elif is_english and (last := _unknown_exclusion(terms, place)) > place:
            removed.append(range(place, last + 1))
            ignored.append(text[term.start : terms[last].end])
    used = {place for span in spans for place in range(span.first, span.last + 1)}.union(*removed)
    idle = words.links | words.plain | words.negators
    others = [term.text for place, term in enumerate(terms) if place not in used and term.text[0].isalnum()]
    phrases = [replace(span.phrase, wanted=span not in unwanted) for span in spans]
    sentence = _without(text, terms, removed) if removed else text
    phrases = with_ages(sentence, phrases)
    others = [word for word in others if not any(word in each.text.split() for each in phrases if each.age)]
    return Reading(
        sentence=sentence,
        phrases=list(dict.fromkeys(phrases)),
        mended=mends,
        other_words=list(dict.fromkeys(word for word in others if word not in idle)),
        ignored=ignored,
        left_out=[*codes, *left_out],
    )
