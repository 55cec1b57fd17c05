"""The moments of a redacted clip that an operator should check before it is handed over."""

from collections.abc import Sequence
from typing import Literal

from typing_extensions import TypedDict

Cause = Literal["overlap", "lost", "unchecked"]
# Moments of one cause that are nearer than this become one. More gives fewer and longer ones to check.
JOIN_SECONDS = 0.6
_SUMMARIES: dict[Cause, str] = {
    "overlap": "Somebody is close to the subject. Check that only the subject can be recognised, then and after.",
    "lost": "The subject was not surely found, so the whole picture is blurred.",
    "unchecked": "People could not be looked for afresh, so only the stored tracks were used. Check all of it.",
}


class Doubt(TypedDict):
    start: float  # Seconds of the source.
    end: float
    cause: Cause
    summary: str


def doubts_at(cause: Cause, times: Sequence[float], is_doubted: Sequence[bool]) -> list[Doubt]:
    """Join the doubted ones of a clip's frames into spans. Each frame lasts until the next one's time."""
    found: list[Doubt] = []
    for time, until, doubted in zip(times, [*times[1:], *times[-1:]], is_doubted, strict=True):
        if doubted and found and time - found[-1]["end"] < JOIN_SECONDS:
            found[-1]["end"] = round(until, 3)
        elif doubted:
            found.append(Doubt(start=round(time, 3), end=round(until, 3), cause=cause, summary=_SUMMARIES[cause]))
    return found
