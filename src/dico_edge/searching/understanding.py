"""Reporting how a request was parsed, as data and as a sentence."""

from dico_edge.base.times import iso
from dico_edge.scoring.fit import unjudged_words
from dico_edge.searching.areas import box_text
from dico_edge.searching.filters import Filter
from dico_edge.searching.queries import Query
from dico_edge.searching.results import FilterWords, LeftOutWords, Period, ReadArea, ReadPhrase, Understood, as_asked
from dico_edge.searching.text_filters import TextFilters

_OWN_ZONE = "each recording's own zone"
_LEFT_OUT = {
    "companion": "Left out, since a search is for one person at a time",
    "doubt": "Left out as uncertain",
    "race": "Left out as race or ethnicity",
}


def _period(chosen: Filter) -> Period:
    def of_day(seconds: int) -> str:
        return f"{seconds // 3600:02}:{seconds // 60 % 60:02}" + (f":{seconds % 60:02}" if seconds % 60 else "")

    return Period(
        since=iso(chosen.since, chosen.read_in),
        until=iso(chosen.until, chosen.read_in),
        between="-".join(map(of_day, chosen.hours)) if chosen.hours else None,
        zone=chosen.read_in,
    )


def understood(query: Query, chosen: Filter, from_text: TextFilters, *, can_exclude: bool) -> Understood:
    found = Understood(
        sentence=None,
        phrases=[],
        mended={},
        other_words=[],
        ignored=[],
        like=[example.name for example in query.like],
        unlike=[example.name for example in query.unlike],
        period=_period(chosen),
        area=ReadArea(box=list(chosen.area.box), direction=chosen.area.direction) if chosen.area else None,
        cameras=sorted(chosen.cameras),
        from_text=FilterWords(period=from_text.period_words, cameras=from_text.camera_words),
        left_out=[],
        unjudged=[],
        summary=[],
    )
    if query.words:
        reading = query.words.reading
        found["sentence"] = reading.sentence
        found["mended"] = reading.mended
        found["other_words"] = reading.other_words
        found["ignored"] = [*reading.ignored, *filter(None, [query.words.cut_off])]
        found["left_out"] = [LeftOutWords(text=each.text, reason=each.reason) for each in reading.left_out]
        for phrase in reading.phrases:
            if phrase.wanted or can_exclude:
                found["phrases"].append(ReadPhrase(text=phrase.text, part=phrase.part, wanted=phrase.wanted))
                found["unjudged"] += unjudged_words(phrase) if can_exclude else []
            else:
                found["ignored"].append(as_asked(phrase.text, phrase.wanted))
    found["unjudged"] = list(dict.fromkeys(found["unjudged"]))
    found["summary"] = summary_of(found)
    return found


def summary_of(found: Understood) -> list[str]:
    period, from_text = found["period"], found["from_text"]
    bounds = {"from": period["since"], "until": period["until"], "each day": period["between"]}
    when = [f"{word} {bound}" for word, bound in bounds.items() if bound]
    where = []
    if area := found["area"]:
        where = [box_text(area["box"]), *([f"going {area['direction']}"] if area["direction"] else [])]
    lists = {
        "Looking for": [as_asked(phrase["text"], phrase["wanted"]) for phrase in found["phrases"]],
        "Cannot be judged, so never ticked": found["unjudged"],
        "Mended": [f"{typed} to {meant}" for typed, meant in found["mended"].items()],
        "Read only as part of the sentence": found["other_words"],
        "Ignored": found["ignored"],
        **{
            heading: [f'"{each["text"]}"' for each in found["left_out"] if each["reason"] == reason]
            for reason, heading in _LEFT_OUT.items()
        },
        "Read as filters": [f'"{words}"' for words in (*from_text["cameras"], *from_text["period"])],
        "Cameras": found["cameras"] if from_text["cameras"] else [],
        "Like": found["like"],
        "Unlike": found["unlike"],
        "Period": when and [*when, f"in {period['zone'] or _OWN_ZONE}"],
        "Area": where,
    }
    return [f"{heading}: {', '.join(items)}." for heading, items in lists.items() if items]
