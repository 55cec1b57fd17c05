"""Moving a gallery to another model, from its stored crops. The footage is not needed."""

from dico_edge.base.progress import in_batches
from dico_edge.gallery.records import pooled
from dico_edge.gallery.store import Gallery, NoSuchSighting, model_facts
from dico_edge.runtime.model import Model


def rebuild(gallery: Gallery, model: Model) -> None:
    """Searches use the old vectors until the last commit, and an interrupted rebuild carries on."""
    db, fingerprint = gallery.db, model.manifest.fingerprint
    staged = f"next {fingerprint}"
    todo = db.rows(
        "SELECT key, id FROM sightings WHERE key NOT IN (SELECT key FROM vectors WHERE fingerprint = ?)", staged
    )
    for rows in in_batches(todo, 32, "Rebuilding", "sightings"):
        crops = {}
        for key, sighting in rows:
            try:
                crops[key] = gallery.pictures(sighting)[1:]
            except NoSuchSighting:
                continue  # Erased meanwhile.
        embeddings = pooled(model, list(crops.values()))
        with db.transaction():
            for key, embedding in zip(crops, embeddings, strict=True):
                if db.row("SELECT 1 FROM sightings WHERE key = ?", key):
                    gallery.put_vectors(key, staged, embedding)
    with gallery.changing():
        db.run("DELETE FROM vectors WHERE fingerprint != ?", staged)
        db.run("UPDATE vectors SET fingerprint = ?", fingerprint)
        gallery.audit("rebuild", before=gallery.model["fingerprint"], after=fingerprint)
        db.set("model", model_facts(model.bundle))
        gallery.remake_index()
    gallery.sweep()
