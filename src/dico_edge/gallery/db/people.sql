-- What format 2 adds to schema.sql.

-- What linking knows of each sighting. One with no row here is waiting to be linked, and is a person by itself.
CREATE TABLE appearances (
    key INTEGER PRIMARY KEY REFERENCES sightings ON DELETE CASCADE,
    person TEXT NOT NULL,
    camera TEXT NOT NULL,
    clock INTEGER NOT NULL,       -- 0 for Unix time. For an undated source, its id.
    begins REAL NOT NULL,
    ends REAL NOT NULL,
    midnight REAL NOT NULL,       -- When the local day on which it begins ends.
    cell INTEGER NOT NULL,        -- The square of the frame in which it ends.
    moved REAL,                   -- When it, or a sighting that it carries on, last moved.
    walked INTEGER NOT NULL,      -- Whether that was more than stirring on the spot.
    echoes INTEGER,               -- The key of a sighting that it only repeats, and so need not alert after.
    tips BLOB NOT NULL,           -- The place, size and pace at each end of its path, in FP64.
    look BLOB NOT NULL            -- In FP16.
);
CREATE INDEX appearances_by_person ON appearances (person, begins);
CREATE INDEX appearances_by_time ON appearances (clock, begins);
CREATE INDEX appearances_by_beginning ON appearances (camera, clock, begins);
CREATE INDEX appearances_by_end ON appearances (camera, clock, ends);
CREATE INDEX appearances_by_echo ON appearances (echoes) WHERE echoes IS NOT NULL;
CREATE INDEX appearances_by_rest ON appearances (camera, cell, ends) WHERE moved IS NOT NULL;

-- Evidence that two sightings are one person. People are made of the links that hold, as far as the rules allow.
CREATE TABLE links (
    earlier INTEGER NOT NULL REFERENCES appearances ON DELETE CASCADE,
    later INTEGER NOT NULL REFERENCES appearances ON DELETE CASCADE,
    kind TEXT NOT NULL,           -- walk, clothes or kept. Format 3 adds learned and overruled.
    evidence REAL NOT NULL,
    holds INTEGER NOT NULL,
    PRIMARY KEY (earlier, later, kind)
) WITHOUT ROWID;
CREATE INDEX links_by_later ON links (later);

-- No person holds both sides of an operator's split. Like a caption, each row finds its sighting again by its path.
CREATE TABLE splits (
    number INTEGER NOT NULL,
    side INTEGER NOT NULL,
    key INTEGER REFERENCES sightings ON DELETE CASCADE,  -- NULL for a path that waits for its sighting.
    digest TEXT NOT NULL,
    start REAL NOT NULL,
    path TEXT NOT NULL
);
CREATE INDEX splits_by_number ON splits (number);
CREATE INDEX splits_by_key ON splits (key);
CREATE INDEX splits_by_digest ON splits (digest, key);

-- Sightings in which nothing moved.
CREATE TABLE motionless (key INTEGER PRIMARY KEY REFERENCES sightings ON DELETE CASCADE);

-- Those of them that stand for a thing which their camera has learned. Its place and look are the sighting's own.
CREATE TABLE fixtures (
    key INTEGER PRIMARY KEY REFERENCES sightings ON DELETE CASCADE,
    learned REAL NOT NULL,
    last_seen REAL                -- NULL for undated footage.
);

-- A new fixture's repeats, set aside in case an earlier file shows that it is somebody who sat down.
CREATE TABLE repeats (
    id TEXT NOT NULL UNIQUE,
    fixture INTEGER NOT NULL REFERENCES fixtures ON DELETE CASCADE,
    source INTEGER NOT NULL REFERENCES sources ON DELETE CASCADE,
    start REAL NOT NULL,
    record BLOB NOT NULL          -- NumPy's .npz.
);
CREATE INDEX repeats_by_fixture ON repeats (fixture);
CREATE INDEX repeats_by_source ON repeats (source);
