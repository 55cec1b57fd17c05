"""What a search answers. These names and keys are also its JSON."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal, cast

from typing_extensions import NotRequired, TypedDict

from dico_edge.base.times import iso
from dico_edge.gallery.camera_limit import qualified
from dico_edge.gallery.records import Sighting
from dico_edge.runtime.model import GraphUse
from dico_edge.scoring.reading import Phrase
from dico_edge.scoring.scorers import Scores
from dico_edge.scoring.strength import STRONG, share


class WordWeight(TypedDict):
    word: str
    weight: float


class ReadPhrase(TypedDict):
    text: str
    part: str  # head, top, bottom, feet, bag, clothes, person or other
    wanted: bool


class PartFit(ReadPhrase):
    fit: float  # The chance that the phrase is true of this person, or that an unwanted thing is absent.
    judged: bool  # False if that cannot be told, as for a colour in grey footage. `fit` then means nothing.
    misfit: bool  # The phrase is plainly false.


def as_asked(text: str, wanted: bool) -> str:
    return text if wanted else f"no {text}"


class Period(TypedDict):
    since: str | None
    until: str | None
    between: str | None
    zone: str | None  # None with no period, or when hours are read in each recording's own zone.


class ReadArea(TypedDict):
    box: list[float]
    direction: str | None


class LeftOutWords(TypedDict):
    text: str
    reason: str  # "companion", "doubt" or "race".


class FilterWords(TypedDict):
    """The words of a description that became filters, as they were typed."""

    period: list[str]
    cameras: list[str]


class Understood(TypedDict):
    """How a request was read."""

    sentence: (
        str | None
    )  # What was encoded: the description with typos mended, less exclusions, filters and `left_out`.
    phrases: list[ReadPhrase]
    mended: dict[str, str]
    other_words: list[str]  # In no phrase: they count through the sentence alone.
    ignored: list[str]
    like: list[str]
    unlike: list[str]
    period: Period
    area: ReadArea | None
    cameras: list[str]  # Empty for all.
    from_text: FilterWords
    left_out: list[LeftOutWords]
    unjudged: list[str]  # What the phrases ask for that no picture can confirm.
    summary: list[str]


class SlotMatch(TypedDict):
    """One slot's part in a hit's score."""

    name: str  # A part, or a concept slot's number.
    score: float
    words: list[WordWeight]  # Those that it read most.
    map: list[list[float]]  # Where it looked in the crop, from 0 to 1.


class CameraCoverage(TypedDict):
    camera: str
    seconds: float
    stills: int
    site: NotRequired[str]  # Wherever it stands beside a camera, only in an answer from several sites.


class CoverageGap(TypedDict):
    """A time with no usable footage. Between two recordings it has no source, start or end."""

    camera: str
    source: str | None
    start: float | None
    end: float | None
    since: str | None
    until: str | None
    seconds: float
    cause: str
    site: NotRequired[str]


class SkippedSource(TypedDict):
    source: str
    cause: str


class SourceWarning(TypedDict):
    source: str
    warning: str


SiteState = Literal["searched", "slow", "away", "refused", "other_model"]


class SiteCoverage(TypedDict):
    site: str
    state: SiteState
    cause: str | None  # Why it was not searched, as words that follow its name.


class Coverage(TypedDict):
    """What a search looked at, and what it could not. The lists may be cut short; the counts are whole."""

    hours: float
    seconds: float
    cameras: list[CameraCoverage]
    erased: int
    gaps: list[CoverageGap]
    gaps_count: int
    skipped: list[SkippedSource]
    skipped_count: int
    warnings: list[SourceWarning]
    warnings_count: int
    undated_left_out: int
    summary: list[str]
    sites: NotRequired[list[SiteCoverage]]


VerdictKind = Literal[
    "strong", "no_strong", "listed", "all_ruled_out", "nobody_seen", "partly_searched", "no_footage", "empty_gallery"
]


class Verdict(TypedDict):
    """What the answer means, given what was and was not searched."""

    kind: VerdictKind
    sentence: str
    complete: bool  # Whether all of the period was searched, on every camera that was asked for.
    people: int  # Among the hits, less those who are ruled out.
    strong: int  # Those of them who are a strong match, less those whom the search was told to look like.
    ruled_out: list[str]  # The `person` of each hit that is ruled out.
    arrivals: int  # The server's status gives a higher number once somebody new has been stored since the search.


@dataclass
class Hit:
    """One sighting, and how well it answers a search.

    Attributes:
        id: The sighting's id, which stays the same when its file is indexed again at the same settings.
        score: Orders the hits of one search.
        strength: From 0 to 1, comparable between searches. It never rises as `score` falls.
        strong: Whether `strength` is 0.5 or more.
        source: The file's path, or the stream's address with no credentials.
        kind: "video", "still" or "stream".
        camera: The camera's name.
        start: When the person is first seen, in seconds from the source's first frame.
        end: When the person is last seen.
        time: The clock time of `start` in ISO 8601, or None for undated footage.
        time_from: Where that time was read, such as "name" or "metadata".
        path: Rows of seconds, left, top, right and bottom, the last four in fractions of the frame.
        view: The row of `path` that the stored crop and frame show.
        gallery: The folder of the gallery that holds it.
        levels: The score's terms, by name.
        slots: With `explain`, each slot's score, words and map.
        parts: How well each phrase of the description fits. It is empty for a model with no part slots.
        person: Shared by the sightings that are likely the same person, within one day.
        met: The second at which they first met the search's period, area and direction. With none it is `start`.
        met_time: The clock time of `met`.
        site: In a search of several sites, the name of the one that holds it. This machine's is "local".
    """

    id: str
    score: float
    strength: float
    strong: bool
    source: str
    kind: str
    camera: str
    start: float
    end: float
    time: str | None
    time_from: str | None
    path: list[list[float]]
    view: list[float]
    gallery: str
    levels: dict[str, float] = field(default_factory=dict)
    slots: list[SlotMatch] | None = None
    parts: list[PartFit] = field(default_factory=list)
    person: str = ""
    met: float | None = None
    met_time: str | None = None
    site: str | None = None


def place_of(seen: "Hit | Mapping[str, Any]") -> str:
    """Its camera, after its site if it has one."""
    fields = vars(seen) if isinstance(seen, Hit) else seen
    return qualified(fields["site"], fields["camera"]) if fields.get("site") else fields["camera"]


def time_of(sighting: Sighting) -> str | None:
    source = sighting.source
    return None if source.recorded is None else iso(source.recorded + sighting.start, source.zone)


def unscored_hit(sighting: Sighting, gallery: Path) -> Hit:
    source = sighting.source
    return Hit(
        id=sighting.id,
        score=0.0,
        strength=0.0,
        strong=False,
        source=source.path,
        kind=source.kind,
        camera=source.camera,
        start=sighting.start,
        end=sighting.end,
        time=time_of(sighting),
        time_from=source.time_from,
        path=sighting.path,
        view=sighting.view,
        gallery=str(gallery),
        person=sighting.person,
        met=sighting.start,
        met_time=time_of(sighting),
    )


def scored_hit(sighting: Sighting, gallery: Path, scores: Scores, column: int, phrases: Sequence[Phrase] = ()) -> Hit:
    """The hit that a search or an alert reports for a sighting.

    `scores` are those of one query, `column` is the sighting's place in them, and `phrases` are its description's.
    """
    hit = unscored_hit(sighting, gallery)
    set_score(hit, float(scores.score[0, column]), float(share(scores.odds[0, column])))
    hit.levels = {name: round(float(level[0, column]), 5) for name, level in scores.levels.items()}
    hit.parts = phrase_fits(phrases, scores, column)
    return hit


def set_score(hit: Hit, score: float, strength: float) -> None:
    hit.score, hit.strong = round(score, 5), strength >= STRONG
    hit.strength = min(round(strength, 3), 1.0 if hit.strong else 0.499)  # Rounding must not make it strong.


def phrase_fits(phrases: Sequence[Phrase], scores: Scores, column: int) -> list[PartFit]:
    """How well each phrase fits one of the people scored. A model with no part slots gives none."""
    if not (phrases and scores.fits):
        return []
    fits = scores.fits[0]
    columns = (each[:, column].tolist() for each in (fits.shown, fits.judged, fits.misfit))
    return [
        # Rounded down, so that rounding never ticks it.
        PartFit(text=each.text, part=each.part, wanted=each.wanted, fit=int(1000 * fit) / 1000, judged=seen, misfit=bad)
        for each, fit, seen, bad in zip(phrases, *columns, strict=True)
    ]


def fit_in_words(part: PartFit) -> str:
    return f"{int(100 * part['fit'] + 1e-6) / 100:.2f}" if part["judged"] else "cannot tell"


class SightingFacts(TypedDict):
    """What a hit says of its sighting, whatever was searched for."""

    id: str
    source: str
    kind: str
    camera: str
    start: float
    end: float
    time: str | None
    time_from: str | None
    path: list[list[float]]
    view: list[float]
    person: str
    site: NotRequired[str]


def facts_of(hit: Hit) -> SightingFacts:
    return cast(SightingFacts, {name: getattr(hit, name) for name in SightingFacts.__annotations__ if name != "site"})


class Stop(TypedDict):
    """One stay in a camera's view, which may run through several sightings."""

    camera: str
    time: str | None
    start: float  # Of its first sighting, in that one's source.
    seconds: float
    sightings: list[str]
    site: NotRequired[str]


@dataclass
class Person:
    """Sightings of one day that are likely the same person.

    Attributes:
        person: The `person` of each of their hits. It follows from their first sighting, and changes if that does.
        best: Their best hit.
        sightings: The ids of all their sightings in time order, with any that the search's filters left out.
        route: The same as stays, each with its camera, time, length and sightings.
    """

    person: str
    best: Hit
    sightings: list[str]
    route: list[Stop]


@dataclass
class SearchResult:
    """The answer to a search.

    Attributes:
        query: The description, or what the hits are like.
        hits: The best first, unless they were asked for in order of time.
        strong_match: Whether any hit is strong.
        coverage: The time searched on each camera, the gaps, and the files that were not read.
        warnings: Doubts about the query, such as words that were cut off.
        runtime: The back end and precision of each graph that ran.
        understood: How the request was read: its phrases, the words that were mended or ignored, and the period.
        people: If they were asked for, the hits' people, the best first.
        verdict: What the answer means, as a kind and a sentence.
    """

    query: str
    hits: list[Hit]
    strong_match: bool
    coverage: Coverage
    warnings: list[str]
    runtime: dict[str, GraphUse]
    understood: Understood | None = None
    people: list[Person] | None = None
    verdict: Verdict | None = None

    def as_json(self) -> dict[str, Any]:
        """The result as plain lists and dictionaries, as `search --json` prints it."""
        found = asdict(self)
        if self.people is None:
            del found["people"]
        return found
