"""Storing sightings and linking them into people, in the transaction that commits them."""

import json
from collections.abc import Collection, Sequence

from dico_edge.base.errors import DicoError
from dico_edge.base.progress import in_batches
from dico_edge.gallery.db import path_extents
from dico_edge.gallery.db.database import LISTED, Database, as_list
from dico_edge.gallery.db.pictures import put_pictures
from dico_edge.gallery.db.vectors import current_vector_set, put_vectors
from dico_edge.gallery.operator.audit import AuditLog
from dico_edge.gallery.people.appearances import Appearances
from dico_edge.gallery.people.days import HeldDays
from dico_edge.gallery.people.groups import Groups
from dico_edge.gallery.people.links import Links
from dico_edge.gallery.people.relinking import Relinker
from dico_edge.gallery.people.site_learner import SiteLearner
from dico_edge.gallery.people.splits import Splits
from dico_edge.gallery.people.static_objects import StaticObjects, Woken
from dico_edge.gallery.people.track_samples import put_views
from dico_edge.gallery.people.unfinished import Unfinished
from dico_edge.gallery.query.learned import LearnedSite
from dico_edge.gallery.query.scan_index import ScanIndex
from dico_edge.gallery.query.sightings import Sightings
from dico_edge.gallery.records import Pictures, Record, Source
from dico_edge.linking.descriptors import DescriptorSpace
from dico_edge.runtime.bundle import Bundle

_SIGHTINGS_PER_TRANSACTION = 512  # Sightings, when a whole gallery is linked. More keeps other programs waiting.


class Linker:
    """Stores new sightings, links each to its neighbours, and skips those that only repeat a static object."""

    def __init__(self, db: Database, index: ScanIndex, sightings: Sightings, audit: AuditLog) -> None:
        self._db, self._index, self._audit = db, index, audit
        self._appearances = appearances = Appearances(db, lambda: self._model()[1])
        self.site = site = LearnedSite(db, sightings)
        self._links = Links(db, appearances, HeldDays(db, appearances, site))
        self._spaces: dict[str, DescriptorSpace] = {}  # By fingerprint.
        self.groups = Groups(db, self._links)
        self.splits = Splits(db, self.groups, sightings, audit)
        self.static_objects = StaticObjects(db, appearances, sightings)
        self.unfinished = Unfinished(db)
        self.learner = SiteLearner(db, sightings, site, Relinker(db, sightings, site, self.groups), audit)

    def learn_model(self, bundle: Bundle) -> None:
        """Linking needs the model's own measure of likeness, though none of its graphs."""
        if bundle.manifest.fingerprint not in self._spaces:
            self._spaces[bundle.manifest.fingerprint] = DescriptorSpace.of(bundle)

    def _model(self) -> tuple[str, DescriptorSpace]:
        """The label under which vectors are stored, and how their descriptors are compared."""
        vector_set = current_vector_set(self._db)
        fingerprint = vector_set.model["fingerprint"]
        if fingerprint not in self._spaces:
            cause = f"The gallery at {self._db.folder} was opened without its present model, which linking needs"
            raise DicoError(cause, "Run the command again.")
        return vector_set.label, self._spaces[fingerprint]

    def admit(self, source: Source, records: Sequence[Record]) -> dict[int, Record]:
        """Inside a transaction: store and link the records, except repeats of static objects. Returns them by key."""
        self.static_objects.repeats.end_trials()
        if not records:
            return {}
        label, _ = self._model()
        doubtful = [record for record in records if record.motionless and source.kind != "still"]
        sure = [record for record in records if not record.motionless or source.kind == "still"]
        stored = {self._store(source, record, label): record for record in sure}
        woken = self._link(list(stored))
        stored |= self._judge([*woken, *((source, record) for record in doubtful)])
        if stored:
            self._index.append(list(stored))
        return stored

    def admit_early(self, source: Source, records: Sequence[Record]) -> list[int]:
        """Inside a transaction: the same for people who are still in view, and have moved."""
        keys = [self._store(source, record, self._model()[0]) for record in records]
        for key in keys:
            self._db.insert("unfinished", key=key)
        if keys:
            self._link_stored(keys, [])
        return keys

    def finish_abandoned(self, source: Source | None = None, following: Collection[str] = ()) -> None:
        """An unfinished sighting that nobody follows any more, as after a crash, stays as it is."""
        if not self.unfinished.keys(source).keys() - set(following):
            return
        with self._db.changing():
            if keys := [key for name, key in self.unfinished.keys(source).items() if name not in following]:
                self._db.run(f"DELETE FROM unfinished WHERE key IN {LISTED}", as_list(keys))
                self._index.append(keys)

    def _store(self, source: Source, record: Record, label: str) -> int:
        """It takes the place of its unfinished self, whose key and alerts it keeps."""
        fields: dict[str, object] = {"start": record.path[0][0], "end": record.path[-1][0]}
        fields |= {"path": json.dumps(record.path), "view": json.dumps(record.view)}
        if key := self.unfinished.keys(source).get(record.id):
            self.groups.unlink([key])
            for table in ("unfinished", "vectors", "pictures", "grey_sightings"):
                self._db.run(f"DELETE FROM {table} WHERE key = ?", key)
            self._db.update("sightings", key, **fields)
        else:
            key = self._db.insert("sightings", "ABORT", id=record.id, source=source.id, **fields)
        (summary,) = path_extents.summaries(path_extents.Polylines.of([record.path]))
        self._db.run(path_extents.INSERT, *path_extents.table_row(key, summary))
        put_vectors(self._db, key, label, record.embedding)
        put_pictures(self._db, key, Pictures(record.context, record.crops))
        put_views(self._db, key, record)
        self.splits.reattach(source.digest, key, record)
        return key

    def _judge(self, motionless: Woken) -> dict[int, Record]:
        """In time order, since each may become a static object or show that the next is a person."""
        label, space = self._model()
        stored: dict[int, Record] = {}
        while motionless:
            motionless.sort(key=lambda each: (each[0].recorded or 0) + each[1].path[0][0])
            source, record = motionless.pop(0)
            if self._db.row("SELECT 1 FROM sightings WHERE id = ?", record.id):
                continue
            if not self.static_objects.pass_over(source, record, space):
                key = self._store(source, record, label)
                self._db.insert("motionless", key=key)
                self.static_objects.repeats.drop(record)
                stored[key] = record
                motionless += self._link([key])
        return stored

    def _link(self, keys: Sequence[int]) -> Woken:
        _, space = self._model()
        woken: Woken = []
        for start in range(0, len(keys), _SIGHTINGS_PER_TRANSACTION):
            for new in self._appearances.unlinked(keys[start : start + _SIGHTINGS_PER_TRANSACTION], space):
                self._appearances.add(new)
                woken += self.static_objects.settle(new, space)
                self.groups.apply(self._links.weigh(new.seen, space))
        return woken

    def _link_stored(self, keys: Sequence[int], motionless: Woken) -> None:
        if stored := self._judge(motionless + self._link(keys)):
            self._index.append(list(stored))

    def relabelled(self, source: Source) -> None:
        """Inside the transaction that gave a source another camera or time."""
        keys = self._db.column("SELECT key FROM sightings WHERE source = ? ORDER BY start, id", source.id)
        self.groups.unlink(keys)
        self._link_stored(keys, [(source, record) for record in self.static_objects.repeats.take_from(source.id)])

    def rebuilt(self) -> None:
        """Inside the transaction that moved the gallery to another model. People and static objects stay."""
        self._appearances.outdate_descriptors()
        self._db.run("DELETE FROM repeats")  # They hold the old model's vectors.
        self.learner.rebuilt()

    def waiting(self) -> list[int]:
        """The keys that are not linked yet, as after a migration, in time order."""
        statement = """SELECT key FROM sightings JOIN sources ON sources.id = source
                       WHERE key NOT IN (SELECT key FROM appearances) ORDER BY recorded + start, source, start, key"""
        return self._db.column(statement) if self._db.get("unlinked") else []

    def link(self, keys: Sequence[int]) -> None:
        with self._db.changing():
            self._link_stored(keys, [])

    def catch_up(self) -> None:
        """Link what is waiting. A run that is interrupted carries on."""
        if not self._db.get("unlinked"):
            return
        for keys in in_batches(self.waiting(), _SIGHTINGS_PER_TRANSACTION, "Linking", "sightings"):
            self.link(keys)
        with self._db.transaction():
            self._db.set("unlinked", bool(self.waiting()))

    def start_again(self) -> None:
        """Forget every link, but no operator's split. `catch_up` then makes them anew."""
        with self._db.changing():
            self._db.run("DELETE FROM appearances")
            self._links.days.remove_all()
            self._db.set("unlinked", True)
            self._audit.record("link")
