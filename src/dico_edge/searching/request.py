"""What a search asks for. The command line, Python and HTTP all make one, and take their defaults from it."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from dico_edge.base.errors import UsageError
from dico_edge.scoring.reading import check_query

MOST_LOOKS = 100


@dataclass(frozen=True, kw_only=True)
class SearchRequest:
    """`dico_edge.search` explains each field."""

    text: str | None = None
    # In these two, text is always a sighting's id, so a request from the network can name no file.
    like: Sequence[str | Path] = ()
    unlike: Sequence[str | Path] = ()
    top: int = 10
    camera: Sequence[str] = ()
    since: str | None = None
    until: str | None = None
    between: str | None = None
    timezone: str | None = None
    explain: bool = False
    people: bool = False

    def __post_init__(self) -> None:
        if self.text is None and not self.like:
            raise UsageError('Give either a description, such as "a woman in a red jacket", or somebody to look like.')
        if self.text is not None:
            check_query(self.text)
        if len(self.like) + len(self.unlike) > MOST_LOOKS:
            raise UsageError(f"A search takes at most {MOST_LOOKS} people to be like or unlike.")
        if self.top < 1:
            raise UsageError("A search gives one hit or more", "--top must be at least 1.")
