"""Takes out what a description says of other people. The subject is the person whom it mentions first."""

from dataclasses import dataclass

from dico_edge.scoring.reading.editing import Edit, LeftOut, edited
from dico_edge.scoring.reading.terms import Term, split_terms
from dico_edge.scoring.vocabulary import vocabulary

MALE, FEMALE, EITHER = "male", "female", "either"


def _set(words: str) -> frozenset[str]:
    return frozenset(words.split())


_SEX_OF_KIND = {"man": MALE, "boy": MALE, "woman": FEMALE, "girl": FEMALE, "child": EITHER}
# Words for people that are no phrase.
_SEX_OF_NOUN = {
    **dict.fromkeys(_set("father dad husband boyfriend son brother grandfather grandad grandpa uncle"), MALE),
    **dict.fromkeys(_set("mother mum mom wife girlfriend daughter sister grandmother grandma aunt"), FEMALE),
    **dict.fromkeys(
        _set("""person people someone somebody adult friend companion partner mate colleague accomplice associate parent
        baby infant pedestrian individual suspect guard officer group couple others"""),
        EITHER,
    ),
}
_PRONOUNS = {"he": MALE, "she": FEMALE}
_POSSESSIVES = {"his": MALE, "her": FEMALE}
_DEFINITE = _set("the this that")
_ANOTHER = _set("another other second 2nd his her their whose")
_DETERMINERS = _DEFINITE | _ANOTHER | _set("a an one two three four some several plain asian unknown unidentified")
_BESIDE = _set("with beside alongside near behind following accompanying")
# These too lead to another person, but only once the subject has been named: "a red coat worn by a man" has just one.
_LEADS = _BESIDE | _set("""to by of at from past after towards toward opposite him and & plus holding holds
    carrying carries pushing pushes leading chasing chases helping hugging follows meets met escorting dragging""")
# What may come before those: "walking next to", "holding hands with".
_LEAD_INS = _set("""next close in front ahead followed accompanied chased led talking talks speaking arguing holding
    hands hand the together along walks stands being to""")
# After these, a noun is the subject again: "a man or a woman", "he is a boy", "looking for her son".
_SAME_PERSON = _set("or / is was be like as for lost he she wearing maybe perhaps possible possibly probably")
_NEVER_THE_SUBJECT = _set("companion friend accomplice associate colleague")
_SENTENCE_ENDS = _set(". ; !")
_BACK_TO_THE_SUBJECT = _set("is was has had wears wore carries holds while")
_RIDDEN = ("stroller", "wheelchair", "shopping cart")


@dataclass(frozen=True)
class _Mention:
    """A noun for a person, with the words before it."""

    sex: str
    place: int
    first: int  # Its first determiner or quality.
    determiners: frozenset[str]
    lead: str  # The word before `first`.

    @property
    def begins_a_clause(self) -> bool:
        """Whether a verb after it is its own, as in "and a man is in black"."""
        return self.lead not in _LEADS or self.lead in ("and", "&")


def _mention_at(text: str, terms: list[Term], place: int) -> _Mention | None:
    term, following = terms[place], terms[place + 1] if place + 1 < len(terms) else None
    names_a_thing = following is not None and following.thing is not None  # "mom jeans", "men's shoes"
    if term.thing:
        is_possessive = text[term.start : term.end].lower().endswith("s")  # The apostrophe is often left out.
        sex = None if is_possessive and place > 1 and names_a_thing else _SEX_OF_KIND.get(term.thing.kind)
    elif term.text in ("one", "other", "another") and following and following.text in ("in", "wearing"):
        earlier = {each.text for each in terms[:place]}  # "Two men, one in red and the other in blue"
        if "one" not in earlier or {"hand", "arm", "bags"} & earlier:
            return None
        return _Mention(EITHER, place, place - (terms[place - 1].text == "the"), frozenset(["other"]), "")
    else:
        sex = None if names_a_thing else _SEX_OF_NOUN.get(term.text) or _SEX_OF_NOUN.get(term.text.removesuffix("s"))
    if sex is None:
        return None
    first = place
    while first and _qualifies_a_person(terms[first - 1]):
        first -= 1
        if terms[first].text in ("a", "an", "the", *_POSSESSIVES):
            break
    determiners = frozenset(each.text for each in terms[first:place])
    return _Mention(sex, place, first, determiners, terms[first - 1].text if first else "")


def _qualifies_a_person(term: Term) -> bool:
    is_hair = term.text in ("haired", "bald", "bearded")
    is_age = term.text[0].isdigit() or term.text in ("year", "yr", "yo")
    return term.describes or is_hair or is_age or term.text in _DETERMINERS


def _differ(one: str, other: str) -> bool:
    return {one, other} == {MALE, FEMALE}


class _CompanionFinder:
    """Walks through a description, keeping track of whom it is about."""

    def __init__(self, text: str) -> None:
        self._text, self._terms = text, split_terms(text)
        self._subject: str | None = None  # Their sex, once they have been mentioned.
        self._subject_kind: str | None = None
        self._parts: set[str] = set()  # Those of the subject that have been described.
        self._companion: _Mention | None = None  # The latest.
        self._since: int | None = None  # The first term of the passage about the companion, while in one.
        self._owns_verbs = False  # Whether "is" or "has" in that passage is said of the companion.
        self._passages: list[range] = []

    def passages(self) -> list[range]:
        """Find the runs of terms that are about somebody else."""
        for place, term in enumerate(self._terms):
            if mention := _mention_at(self._text, self._terms, place):
                self._meet(mention)
            elif term.text in _PRONOUNS or (term.text in _POSSESSIVES and self._begins_a_clause(place)):
                self._follow_pronoun(place)
            elif self._since is not None:
                self._continue_passage(place)
            elif term.thing:
                self._parts.add(term.thing.part)
        self._end_passage(len(self._terms))
        return self._passages

    def _word(self, place: int) -> str:
        return self._terms[place].text if 0 <= place < len(self._terms) else ""

    def _begins_a_clause(self, place: int) -> bool:
        return self._word(place - 1) in ("", ",", *_SENTENCE_ENDS)

    def _begin_passage(self, place: int) -> None:
        self._since = place if self._since is None else self._since

    def _end_passage(self, place: int) -> None:
        if self._since is not None:
            while place > self._since + 1 and self._word(place - 1) in (",", "and", "but", "while"):
                place -= 1
            self._passages.append(range(self._since, place))
        self._since = None

    def _is_companion(self, mention: _Mention) -> bool:
        if self._subject is None:
            is_beside = mention.lead in _BESIDE or self._word(mention.first - 2) in ("next", "accompanied", "followed")
            later = (_mention_at(self._text, self._terms, each) for each in range(mention.place + 1, len(self._terms)))
            return is_beside and (bool(self._parts) or any(each and each.lead == "," for each in later))
        if mention.lead in _SAME_PERSON:
            return False
        if mention.determiners & _ANOTHER or self._word(mention.place) in _NEVER_THE_SUBJECT:
            return True
        differs = _differ(mention.sex, self._subject)
        if mention.determiners & _DEFINITE:  # "The man" is somebody who has been mentioned, if anybody fits.
            kind = self._kind(mention)
            is_latest = self._companion is not None and self._kind(self._companion) == kind != self._subject_kind
            return is_latest or (differs and (mention.lead in _LEADS or self._companion is not None))
        return (differs and self._subject_kind is not None) or mention.lead in _LEADS

    def _kind(self, mention: _Mention) -> str:
        term = self._terms[mention.place]
        return term.thing.kind if term.thing else term.text

    def _meet(self, mention: _Mention) -> None:
        if mention.lead in vocabulary().negators or self._word(mention.first - 2) in vocabulary().negators:
            return  # "Not a child" and "not with a child" are exclusions.
        if self._is_companion(mention):
            first = mention.first - (mention.lead in _LEADS)
            while mention.lead in _LEADS and self._word(first - 1) in _LEAD_INS:
                first -= 1
            self._begin_passage(first)
            self._subject = self._subject or EITHER
            self._companion, self._owns_verbs = mention, mention.begins_a_clause
        elif self._since is None or mention.determiners & _DEFINITE or (mention.lead == "," and not self._parts):
            self._end_passage(mention.first)
            if self._subject in (None, EITHER):
                self._subject, self._subject_kind = mention.sex, self._kind(mention)

    def _follow_pronoun(self, place: int) -> None:
        sex = (_PRONOUNS | _POSSESSIVES)[self._word(place)]
        if self._companion and sex != self._subject and (sex == self._companion.sex or self._subject != EITHER):
            self._begin_passage(place)
            self._owns_verbs = True
        else:
            self._end_passage(place)
            self._subject = sex if self._subject in (None, EITHER) else self._subject

    def _continue_passage(self, place: int) -> None:
        assert self._companion
        word, follows_the_noun = self._word(place), place == self._companion.place + 1
        ahead = next((term.thing for term in self._terms[place : place + 6] if term.thing), None)
        if word in ("who", "whose", "that"):
            self._owns_verbs = True
        elif word in _SENTENCE_ENDS or word == ")" or (word in _BACK_TO_THE_SUBJECT and not self._owns_verbs):
            self._end_passage(place)
        elif follows_the_noun and word == "in" and ahead and ahead.kind in _RIDDEN:
            self._since = self._companion.first  # Somebody who pushes a child in a pram has the pram.
            self._end_passage(place + 1)
        elif follows_the_noun and word == "hand":  # "holding a child's hand"
            self._end_passage(place + 1)
        elif follows_the_noun and word in (",", "and", "on") and not self._owns_verbs:
            # What comes next is the subject's, unless it would be their second top, say.
            is_second = word == "," and ahead and ahead.part in self._parts
            if self._word(place + 1) != "who" and not is_second:
                self._end_passage(place)


def without_companions(text: str) -> tuple[str, list[LeftOut]]:
    """A passage stays if it could give no phrase, as in "walking with a friend"."""
    terms = split_terms(text)
    edits = [
        Edit(terms[passage[0]].start, terms[passage[-1]].end)
        for passage in _CompanionFinder(text).passages()
        if any(terms[place].thing or terms[place].colour for place in passage)
    ]
    left_out = [LeftOut(text[edit.start : edit.end], "companion") for edit in edits]
    return edited(text, edits, with_lead_ins=True), left_out
