"""The two routes that only another site's server asks. For all else it uses the routes that the page does."""

from typing import Annotated

from fastapi import Depends, Response
from pydantic import Base64Bytes, BaseModel, Field

from dico_edge.federation import protocol
from dico_edge.searching.request import MOST_EXAMPLES
from dico_edge.searching.results import SearchResult
from dico_edge.server.searches import SearchParameters
from dico_edge.server.visits import AsciiJson, Visiting, api_router

router = api_router()


class SurveyRequest(BaseModel):
    ids: list[str] = Field([], description="Sightings to look for.")
    crops: bool = Field(False, description="Give each one's best crop, for other sites to search by.")


class ExamplePictures(BaseModel):
    like: list[Base64Bytes] = Field([], max_length=MOST_EXAMPLES)
    unlike: list[Base64Bytes] = Field([], max_length=MOST_EXAMPLES)


@router.post("/site/survey", response_model=protocol.Survey)
def survey(visit: Visiting, wanted: SurveyRequest) -> Response:
    """This site's model, cameras and zones, and which of some sightings it holds."""
    return AsciiJson(protocol.survey(visit.searcher.galleries, wanted.ids, crops=wanted.crops))


@router.post("/site/search", response_model=SearchResult)
def search_for_site(
    visit: Visiting, asked: Annotated[SearchParameters, Depends()], pictures: ExamplePictures
) -> Response:
    """A search of this site alone, which may go by several pictures."""
    return asked.answer(visit, *pictures.like, unlike=pictures.unlike)
