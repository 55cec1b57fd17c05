"""The route for erasing a person."""

from fastapi import HTTPException
from pydantic import BaseModel, Field
from typing_extensions import TypedDict

from dico_edge.gallery.erase.erasure import Selection
from dico_edge.reports.casebook import Casebook
from dico_edge.server.visits import Visiting, api_router

router = api_router()


class ErasureRequest(BaseModel):
    ids: list[str] = Field(min_length=1, description="All of a person's sightings are those of their route.")
    even_if_held: bool = Field(False, description="Without it, sightings that a case holds give 409, and none goes.")


class Erased(TypedDict):
    erased: int


@router.post("/erase")
def erase(visit: Visiting, wanted: ErasureRequest) -> Erased:
    """Erase sightings for good. Those that have gone already are passed over, so it is safe to repeat."""
    galleries, ids = visit.searcher.galleries, list(dict.fromkeys(wanted.ids))
    chosen = {gallery: list(filter(None, map(gallery.sightings.find, ids))) for gallery in galleries}
    keys = {gallery: [seen.key for seen in found] for gallery, found in chosen.items() if found}
    notices = [notice for gallery in keys for notice in Casebook(galleries).hold_notices(gallery, keys[gallery])]
    if notices and not wanted.even_if_held:
        raise HTTPException(409, " ".join(notices))
    for gallery in keys:
        gallery.eraser.erase(Selection(keys[gallery]), {"ids": [seen.id for seen in chosen[gallery]]}, visit.user)
    return Erased(erased=len({seen.id for found in chosen.values() for seen in found}))
