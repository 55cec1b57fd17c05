-- What format 3 adds to cases: removals that can be undone, and corrected routes.

-- A case that was deleted on the page keeps its name here, and has its id as `name`, so that the name is free again.
ALTER TABLE cases ADD COLUMN deleted_name TEXT;

-- When it was taken out on the page. It is then no part of the case, but keeps its note until it is put back.
ALTER TABLE case_entries ADD COLUMN taken_out REAL;

-- An operator's statement that a sighting is, or is not, the person whom one of a case's routes follows.
-- Like an entry, it finds its sighting again by its path when the file grows or is indexed at other settings.
CREATE TABLE route_marks (
    case_id TEXT NOT NULL REFERENCES cases ON DELETE CASCADE,
    route TEXT NOT NULL,          -- A random id.
    sighting TEXT NOT NULL,
    is_them INTEGER NOT NULL,
    key INTEGER REFERENCES sightings ON DELETE CASCADE,  -- NULL while it waits for its sighting.
    digest TEXT NOT NULL,
    start REAL NOT NULL,
    path TEXT NOT NULL,
    PRIMARY KEY (case_id, route, sighting)
);
CREATE INDEX route_marks_by_key ON route_marks (key);
CREATE INDEX route_marks_by_digest ON route_marks (digest);

CREATE TRIGGER route_marks_lose_a_stretch AFTER INSERT ON tombstones WHEN new.path IS NULL BEGIN
    DELETE FROM route_marks WHERE key IS NULL AND digest = new.digest AND start <= new.until;
END;
