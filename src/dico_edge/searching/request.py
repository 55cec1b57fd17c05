"""What a search asks for. The command line, Python and HTTP all make one, and take their defaults from it."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from dico_edge.base.errors import UsageError
from dico_edge.imaging.pictures import Picture
from dico_edge.scoring.reading import check_query
from dico_edge.searching.areas import check_direction, parse_box

Somebody = str | Path | bytes | Picture
MOST_EXAMPLES = 100
SORTS = ("score", "time", "latest")


@dataclass(frozen=True, kw_only=True)
class SearchRequest:
    """`dico_edge.search` explains each field."""

    text: str | None = None
    # In these two, text is always a sighting's id, so a request from the network can name no file. Bytes are a picture.
    like: Sequence[Somebody] = ()
    unlike: Sequence[Somebody] = ()
    top: int = 10
    camera: Sequence[str] = ()
    since: str | None = None
    until: str | None = None
    between: str | None = None
    timezone: str | None = None
    explain: bool = False
    people: bool = False
    sort: str = "score"
    zone: str | None = None
    direction: str | None = None
    box: str | None = None
    text_filters: bool = True
    thorough: bool = False

    @property
    def browses(self) -> bool:
        """Whether there is nothing to score against."""
        return self.text is None and not self.like

    def __post_init__(self) -> None:
        for name in ("like", "unlike"):
            if isinstance(given := getattr(self, name), Picture):  # Its rows would pass for a list of pictures.
                object.__setattr__(self, name, [given])
        if self.sort not in SORTS:
            raise UsageError(f"Cannot sort by {self.sort!r}. The orders are: {', '.join(SORTS)}.")
        if self.browses and (self.sort == "score" or not all(isinstance(each, str) for each in self.unlike)):
            cause = 'Give either a description, such as "a woman in a red jacket", or somebody to look like.'
            raise UsageError(cause, "" if self.unlike else "To browse with neither, give --sort time.")
        if self.browses and self.thorough:
            raise UsageError("A thorough search needs a description, or somebody to look like.")
        check_direction(self.direction)
        if self.box is not None:
            parse_box(self.box)
            if sum(not isinstance(each, str) for each in self.like) != 1:
                raise UsageError("A box chooses the person in a picture, so give exactly one picture to look like.")
        if self.text is not None:
            check_query(self.text)
        if len(self.like) + len(self.unlike) > MOST_EXAMPLES:
            raise UsageError(f"A search takes at most {MOST_EXAMPLES} people to be like or unlike.")
        if self.top < 1:
            raise UsageError("A search gives one hit or more", "--top must be at least 1.")
