-- Format 2's cases.

-- A case that holds sightings of several galleries has a row in each, with the same id.
CREATE TABLE cases (
    id TEXT PRIMARY KEY,
    name TEXT NOT NULL UNIQUE,
    reference TEXT NOT NULL,
    notes TEXT NOT NULL,
    created REAL NOT NULL,
    changed REAL NOT NULL
);

-- Like a caption, an entry finds its sighting again by its path when the file grows or is indexed at other settings.
CREATE TABLE case_entries (
    case_id TEXT NOT NULL REFERENCES cases ON DELETE CASCADE,
    sighting TEXT NOT NULL,       -- Its id, which outlives it so that the case can say what it lost.
    key INTEGER,                  -- NULL while it waits for its sighting, and once that is lost.
    digest TEXT,
    start REAL,
    path TEXT,
    note TEXT NOT NULL,
    found_by TEXT NOT NULL,       -- The search in words.
    search TEXT NOT NULL,         -- The same as the query of the page's address.
    added REAL NOT NULL,
    lost REAL,                    -- When its sighting went for good.
    cause TEXT,                   -- erased or replaced
    PRIMARY KEY (case_id, sighting)
);
CREATE INDEX case_entries_by_key ON case_entries (key);
CREATE INDEX case_entries_by_digest ON case_entries (digest);

-- However a sighting is removed, all that a case holds of it goes too, unless it was first set to wait.
CREATE TRIGGER case_entry_is_lost AFTER UPDATE OF cause ON case_entries BEGIN
    UPDATE case_entries
    SET key = NULL, digest = NULL, start = NULL, path = NULL, note = '', found_by = '', search = '',
        lost = strftime('%s', 'now')
    WHERE rowid = new.rowid;
END;

CREATE TRIGGER cases_lose_a_sighting AFTER DELETE ON sightings BEGIN
    UPDATE case_entries SET cause = 'erased' WHERE key = old.key;
END;

CREATE TRIGGER cases_lose_a_stretch AFTER INSERT ON tombstones WHEN new.path IS NULL BEGIN
    UPDATE case_entries SET cause = 'erased' WHERE key IS NULL AND digest = new.digest AND start <= new.until;
END;
