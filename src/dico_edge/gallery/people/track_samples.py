"""The tracks that a site is learned from: keeping their views' descriptors, and choosing a sample."""

import numpy as np

from dico_edge.gallery.db.database import LISTED, Database, as_list
from dico_edge.gallery.query.sightings import Sightings
from dico_edge.gallery.records import Record
from dico_edge.learning.checking import MIN_TRACKS_PER_CAMERA
from dico_edge.learning.tracks import PRESENCE, TrackSample
from dico_edge.linking.descriptors import part_descriptors
from dico_edge.linking.grouping import WALK
from dico_edge.scoring.score import to_int8, unit

# The latest this many tracks are learned from, shared among the cameras. More take longer, and follow a change of
# season or of lighting more slowly.
SAMPLE_TRACKS = 2048
LEAST_SHARE_TRACKS = 64  # However many cameras there are, each may give this many.
SIGHTINGS_WITH_VIEWS = 8192  # The latest. Each takes up to 840 bytes.


def put_views(db: Database, key: int, record: Record) -> None:
    """Inside the transaction that stores a sighting."""
    if (views := record.view_descriptors) is not None:
        db.insert("view_descriptors", "REPLACE", key=key, views=len(views), descriptors=to_int8(views).tobytes())
        db.run("DELETE FROM view_descriptors WHERE key <= ?", key - SIGHTINGS_WITH_VIEWS)


def cameras_in(db: Database) -> list[str]:
    return db.column("SELECT DISTINCT camera FROM appearances ORDER BY camera")


def _latest(db: Database, camera: str, count: int) -> list[int]:
    """One sighting of each walk or stay, so that somebody who sits in view all day does not fill the sample."""
    statement = """SELECT key FROM appearances WHERE camera = ? AND key NOT IN motionless AND key NOT IN unfinished
                   AND key NOT IN grey_sightings
                   AND NOT EXISTS (SELECT 1 FROM links WHERE later = key AND kind = ? AND holds)
                   ORDER BY clock DESC, begins DESC LIMIT ?"""
    return db.column(statement, camera, WALK, count)


def sample_tracks(db: Database, sightings: Sightings) -> TrackSample:
    """The latest tracks of each camera that has enough, none of them grey, expired or erased."""
    cameras, keys = cameras_in(db), []
    for camera in cameras:
        own = sightings.unexpired(_latest(db, camera, max(SAMPLE_TRACKS // len(cameras), LEAST_SHARE_TRACKS)))
        keys += own if len(own) >= MIN_TRACKS_PER_CAMERA else []
    # In an order that does not depend on the order of indexing.
    statement = f"""SELECT key, a.camera, source, begins, ends + (kind = 'still')
                    FROM appearances a CROSS JOIN sightings USING (key) CROSS JOIN sources ON sources.id = source
                    WHERE key IN {LISTED} ORDER BY a.camera, begins, sightings.id"""
    with db.transaction(write=False):
        stored = sightings.vectors(keys)
        rows = db.tuples(statement, listed := as_list(stored.keys))
        views = db.tuples(f"SELECT key, views, descriptors FROM view_descriptors WHERE key IN {LISTED}", listed)
    assert stored.embeddings.scan is not None
    ordered = np.array([row[0] for row in rows], np.int64)
    descriptors = part_descriptors(stored.embeddings.scan[np.searchsorted(stored.keys, ordered)])
    return TrackSample(
        keys=ordered,
        cameras=np.array([row[1] for row in rows], object),
        presence=np.array([row[2:] for row in rows], PRESENCE),
        descriptors=descriptors,
        views={key: unit(np.frombuffer(data, np.int8).reshape(count, -1)) for key, count, data in views},
    )
