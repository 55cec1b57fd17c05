"""Static objects: things that the detector takes for people and that never move, such as posters.

One is stored as a mark on its first sighting, in the `fixtures` table, and so is erased with that sighting.
"""

import time
from pathlib import Path

import numpy as np

from dico_edge.gallery.db.database import Database
from dico_edge.gallery.db.source_rows import source_numbered
from dico_edge.gallery.people.appearances import Appearances, Unlinked, appearance_of
from dico_edge.gallery.people.held_repeats import Repeats
from dico_edge.gallery.query.sightings import Sightings
from dico_edge.gallery.records import Record, Source, StaticObject
from dico_edge.linking import static_objects
from dico_edge.linking.appearances import SITE_CLOCK, Appearance
from dico_edge.linking.descriptors import DescriptorSpace
from dico_edge.linking.static_objects import Movement

Woken = list[tuple[Source, Record]]


def _is_one_view(first: Source, second: Source) -> bool:
    """Undated files in different folders may share a name, such as video.mp4, and nothing else."""
    guessed = [source.recorded is None and source.camera_from in ("name", "folder") for source in (first, second)]
    return not any(guessed) or Path(first.path).parent == Path(second.path).parent


class StaticObjects:
    def __init__(self, db: Database, appearances: Appearances, sightings: Sightings) -> None:
        self._db, self._appearances, self._sightings = db, appearances, sightings
        self.repeats = Repeats(db)

    def learned(self) -> list[StaticObject]:
        """Oldest first."""
        with self._db.transaction(write=False):
            last_seen = {key: moment for key, moment in self._db.rows("SELECT key, last_seen FROM fixtures")}  # noqa: C416
            found = self._sightings.with_keys(list(last_seen))
        return [StaticObject(found[key], last_seen[key]) for key in sorted(found)]

    def _on_camera(self, seen: Appearance) -> list[Appearance]:
        return self._appearances.where("key IN (SELECT key FROM fixtures) AND +a.camera = ?", seen.camera)

    def _known_as(self, seen: Appearance, space: DescriptorSpace) -> int | None:
        for known in self._on_camera(seen):
            if known.key != seen.key and static_objects.is_same_thing(known, seen, space):
                sources = (source_numbered(self._db, each.source) for each in (known, seen))
                if _is_one_view(*sources) and self._sightings.unexpired([known.key]):
                    return known.key
        return None

    def _carried_on(self, seen: Appearance, space: DescriptorSpace) -> list[tuple[Appearance, Movement]]:
        return [each for each in self._appearances.movers_near(seen) if static_objects.stays_on(*each, seen, space)]

    def _unstored(self, source: Source, record: Record, space: DescriptorSpace) -> Appearance:
        return appearance_of(0, source, np.array(record.path, float), space.vectors(record.embedding)[0])

    def pass_over(self, source: Source, record: Record, space: DescriptorSpace) -> bool:
        """Whether a motionless record only repeats a static object, and so is not to be stored."""
        seen = self._unstored(source, record, space)
        if (object_key := self._known_as(seen, space)) is None or self._carried_on(seen, space):
            return False
        if seen.clock == SITE_CLOCK:
            statement = "UPDATE fixtures SET last_seen = max(coalesce(last_seen, ?1), ?1) WHERE key = ?2"
            self._db.run(statement, seen.ends, object_key)
        self.repeats.set_aside(object_key, source.id, record)
        return True

    def settle(self, new: Unlinked, space: DescriptorSpace) -> Woken:
        """Note whether a stored sighting is a person or a static object. Returns repeats that prove to be people."""
        seen = new.seen
        if seen.still:
            return []
        if not new.motionless and static_objects.has_walked(new.path):
            return self._bring_to_life(seen, Movement(seen.ends, walked=True), space)
        object_key, movers = self._known_as(seen, space), self._appearances.movers_near(seen)
        carried = {
            mover: movement for mover, movement in movers if static_objects.stays_on(mover, movement, seen, space)
        }
        stirred = [
            mover
            for mover, movement in movers
            if not movement.walked and static_objects.is_same_thing(mover, seen, space)
        ]
        walked_in = any(movement.walked for movement in carried.values())
        if object_key is not None and not walked_in:
            self._appearances.set_echo(seen.key, object_key)
        elif new.motionless and (carried or stirred):
            self._appearances.set_echo(seen.key, [*carried, *stirred][0].key)
        if new.motionless and object_key is None and not walked_in:
            last_seen = seen.ends if seen.clock == SITE_CLOCK else None
            self._db.insert("fixtures", "IGNORE", key=seen.key, learned=time.time(), last_seen=last_seen)
        movements = list(carried.values())
        if not new.motionless and object_key is None:
            movements.append(Movement(seen.ends, walked=False))
        return self._bring_to_life(seen, max(movements, key=lambda each: each.kept_until), space) if movements else []

    def _bring_to_life(self, seen: Appearance, movement: Movement, space: DescriptorSpace) -> Woken:
        """Record a movement, and undo any static object that is really this person staying on."""
        self._appearances.set_movement(seen.key, movement)
        woken: Woken = []
        for known in self._on_camera(seen):
            if known.key == seen.key or not static_objects.is_same_seat(seen, known):
                continue
            repeats = [(source_numbered(self._db, source), record) for source, record in self.repeats.of(known.key)]
            chain = [known, *(self._unstored(source, record, space) for source, record in repeats)]
            if not any(static_objects.stays_on(seen, movement, each, space) for each in chain):
                continue
            woken += repeats  # Each is judged afresh, in time order.
            self.repeats.drop_of(known.key)
            if static_objects.follows(seen, movement, known):
                self._appearances.set_movement(known.key, movement)
                if movement.walked:
                    self._db.run("DELETE FROM fixtures WHERE key = ?", known.key)
        return woken
