"""Radio shorthand: codes for sex and race, such as "W/M" and "IC1 F", and the marks that stand between items.

Abbreviations of single words, such as "blk", are in vocabulary.toml.
"""

import re

from dico_edge.scoring.reading.editing import Edit, LeftOut, edited

_SEXES = {"m": "male", "f": "female"}
_RACE = (
    r"(?:non[- ]?)?(?:white|black|caucasian|cauc|hispanic|hisp|latin[oa]|(?:(?:south|east) )?asian|arab|"
    r"african(?:[- ]american)?|afro[- ]caribbean|middle[- ]eastern|mixed[- ]race|native american)"
    r"(?: (?:british|european|african|caribbean))?"
)
_SEX = r"(?:fe)?males?"
_AGE = r"(?:adult|juvenile|young|old|older|elderly|teenage|middle[- ]aged)"
# Each names the `race` and the `sex`. With no slash, "AM" is a time of day and "IF" is a word.
_CODES = [
    re.compile(rf"(?i)(?<![\w/]){pattern}(?![a-z])")
    for pattern in (
        r"(?P<race>[wbhaiou])/(?P<sex>[mf]|(?:fe)?male)(?:/?(?P<age>[aj]))?",
        r"(?P<race>[wbh]|a(?=f|m[aj]))(?P<sex>[mf])(?P<age>[aj])?",
        r"(?P<sex>[mf]|(?:fe)?male)/(?P<race>[wbha])(?!/[a-z]\b)",
        r"(?P<race>[ir]c[- ]?\d)(?!\d)(?:[ /]?(?P<sex>[mf]))?",
    )
]
_LONE_SEX = re.compile(
    r"(?i)(?:(?P<number>\d[\d.]*)(?P<unit> ?y/?o| ?yrs?)? ?|(?<![\w'\u2019\"&]))(?P<sex>[mf])(?![a-z'\u2019\"&]|-[a-z])"
)
_NAMES_A_LETTER = re.compile(r"(?i)(?:\b(?:size|letter|gate|door|block|zone|level|cam|camera)[\s:]*|\b[ap]\.)$")
_IS_PRINTED = re.compile(r"(?i)\s+(?:logo|on (?:it|the|his|her))\b")
_ABBREVIATIONS = {
    r"\bm/f\b|\bf/m\b": "person",
    r"\bb[/&]w\b": "black and white",
    r"\bw/out\b": "without",
    r"\bw/(?!o\b|[mf]\b|(?:fe)?male\b)(?=\w)": "with ",
    r"\bl/s\b": "long-sleeved",
    r"\bs/s\b": "short-sleeved",
    r"\bbare[- ]headed\b": "no hat",
    r"\b(\w+) or no \1\b": r"with or without \1",
    r"\bt/shirt": "t-shirt",
}
_RACE_STATEMENTS = [
    re.compile(f"(?i){pattern}")
    for pattern in (
        rf"\b(?P<cut>(?:race|ethnicity|ethnic origin|complexion|skin)\s*[:=-]\s*(?:{_RACE}\b|\w+\b(?!\s*[:=]))?)",
        rf"(?<!\bin )(?<!\band )(?<!\ball )(?<!wearing )(?<![\w-])(?P<cut>{_RACE})[ ,/]+(?:{_AGE} )?"
        rf"(?:{_SEX}|person|people|individual|suspect)\b",
        rf"^\W*(?P<cut>{_RACE})[ ,/]+(?:aged? |(?:early|mid|late) )?\d\d(?:'?s\b| ?y|,)",
        rf"\b(?:{_SEX}|man|woman)[ ,/]+(?P<cut>{_RACE})"
        r"(?=\s*(?:[;.]|$|[,/]?\s*\d|,(?!\s*\w+,? (?:and|&) )|(?:wearing|in|with|aged?)\b))",
    )
]


def _lone_sex(match: re.Match[str]) -> str:
    """Write out "F" or "25M", but not the metres of "1.8 m" or the letter of "size M"."""
    number, text = match["number"] or "", match.string
    is_metres = not match["unit"] and ("." in number.rstrip(".") or (number and match["sex"] == "m"))
    if is_metres or _NAMES_A_LETTER.search(text[: match.start("sex")]) or _IS_PRINTED.match(text, match.end()):
        return match[0]
    before = match[0][:-1].rstrip()
    return f"{before}{' ' * bool(before)}{_SEXES[match['sex'].lower()]}{_space_after(match)}"


def _space_after(match: re.Match[str]) -> str:
    return " " if match.string[match.end() : match.end() + 1].isdigit() else ""


def expand_codes(text: str) -> tuple[str, list[LeftOut]]:
    """Write out the codes. Of a code for race and sex, only the sex is kept."""
    left_out = []

    def sex_alone(match: re.Match[str]) -> str:
        left_out.append(LeftOut(match["race"], "race"))
        sex = _SEXES[match["sex"][0].lower()] if match["sex"] else ""
        is_juvenile = match.groupdict().get("age") in ("j", "J")
        return "juvenile " * is_juvenile + sex + _space_after(match)

    for pattern, words in _ABBREVIATIONS.items():
        text = re.sub(pattern, words, text, flags=re.IGNORECASE)
    for code in _CODES:
        text = edited(text, [Edit(*match.span(), sex_alone(match)) for match in code.finditer(text)])
    return _LONE_SEX.sub(_lone_sex, text), left_out


def without_race(text: str) -> tuple[str, list[LeftOut]]:
    """Take out race as a report states it: "white male", "male, black, 30s" or "Race: W"."""
    left_out = []
    for statement in _RACE_STATEMENTS:
        matches = list(statement.finditer(text))
        left_out += [LeftOut(match["cut"].strip(), "race") for match in matches]
        text = edited(text, [Edit(*match.span("cut")) for match in matches])
    return text, left_out


def with_plain_separators(text: str) -> str:
    """Turn bullets, bars and line breaks into commas, and "n" into "and"."""
    marks = re.finditer(r"(?:[\n|*+\u2022]\s*-?\s*)+", text)
    text = edited(text, [edit for mark in marks for edit in (Edit(*mark.span(), ","), Edit(mark.end(), mark.end()))])
    return re.sub(r"(?<=\w) '?n'? (?=\w)", " and ", text)
