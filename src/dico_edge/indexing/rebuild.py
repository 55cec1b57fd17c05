"""Moving a gallery to another model, from its stored crops. The footage is not needed."""

from dico_edge.base.progress import in_batches
from dico_edge.gallery.store import Gallery
from dico_edge.indexing.encoding import pooled
from dico_edge.runtime.model import Model


def rebuild(gallery: Gallery, model: Model) -> None:
    """Searches use the old vectors until the last commit, and an interrupted rebuild carries on."""
    staging = gallery.staging_for(model.bundle)
    for keys in in_batches(staging.waiting(), 32, "Rebuilding", "sightings"):
        crops = {key: found for key in keys if (found := staging.crops(key))}
        staging.put(dict(zip(crops, pooled(model, list(crops.values())), strict=True)))
    staging.take_over()
