"""Moving a gallery to another model, from its stored crops. The footage is not needed."""

from dico_edge.base.progress import in_batches
from dico_edge.gallery.ingest.rebuild_staging import Staging
from dico_edge.gallery.store import Gallery
from dico_edge.indexing.encoding import pooled
from dico_edge.runtime.model import Model


def stage(gallery: Gallery, model: Model) -> Staging:
    """Encode what is not yet encoded. Searches go on with the old vectors, and an interrupted run carries on."""
    staging = gallery.staging_for(model.bundle)
    for keys in in_batches(staging.waiting(), 32, "Rebuilding", "sightings"):
        crops = {key: found for key in keys if (found := staging.crops(key))}
        staging.put(dict(zip(crops, pooled(model, list(crops.values())), strict=True)))
    staging.write_scan_files()
    return staging


def rebuild(gallery: Gallery, model: Model) -> None:
    """Move a gallery to a model. The caller holds its indexer's lock, and stores nothing meanwhile."""
    staging = stage(gallery, model)
    staging.take_over()
    staging.drop_old_vectors()
    gallery.learner.keep_up()
