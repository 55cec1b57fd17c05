"""Running counts of sightings, such as those erased: in all, and on each camera for users who see only some."""

from collections import Counter
from collections.abc import Sequence

from dico_edge.gallery.camera_limit import CameraLimit
from dico_edge.gallery.db.database import LISTED, Database, as_list


def count_in(db: Database, counter: str, keys: Sequence[int]) -> None:
    """Inside a transaction."""
    statement = f"SELECT camera FROM sightings CROSS JOIN sources ON sources.id = source WHERE key IN {LISTED}"
    if keys:
        db.set(counter, db.get(counter, 0) + len(keys))
        name = f"{counter}_by_camera"
        db.set(name, Counter(db.get(name, {})) + Counter(db.column(statement, as_list(keys))))


def counted_on(db: Database, counter: str, limit: CameraLimit) -> int:
    if limit.cameras_at() is None:
        return db.get(counter, 0)
    return sum(count for camera, count in db.get(f"{counter}_by_camera", {}).items() if limit.allows(camera))
