-- What format 2 adds so that a gallery can run for months.

-- Hashes of two small parts of a file, by which it is known after it has grown. NULL in format 1's rows.
ALTER TABLE sources ADD COLUMN head TEXT;
ALTER TABLE sources ADD COLUMN probe TEXT;
CREATE INDEX sources_by_head ON sources (head) WHERE head IS NOT NULL;
CREATE INDEX sources_by_camera ON sources (camera, recorded);
CREATE INDEX sources_by_age ON sources (coalesce(recorded, indexed));
CREATE INDEX sources_with_warnings ON sources (camera, recorded) WHERE warnings != '[]';
CREATE INDEX sources_unfinished ON sources (kind) WHERE NOT complete;
CREATE INDEX sources_of_streams ON sources (complete) WHERE kind = 'stream';
CREATE INDEX files_unread ON files (problem, path) WHERE problem IS NOT NULL;
CREATE INDEX captions_by_source ON captions (source);

-- Each camera's sources, merged where they follow each other. It follows from `sources`, and `repair` remakes it.
CREATE TABLE stretches (
    id INTEGER PRIMARY KEY AUTOINCREMENT,  -- A row is never changed, only replaced, so readers can remember it.
    camera TEXT NOT NULL,
    zone TEXT NOT NULL,
    day INTEGER,                  -- Of Unix time, on which its sources begin. NULL for undated ones, as are its times.
    still INTEGER NOT NULL,       -- A day's stills are one row, however far apart.
    begins REAL,
    ends REAL,
    seconds REAL NOT NULL,        -- This and the rest are sums over its sources.
    sources INTEGER NOT NULL,
    streams INTEGER NOT NULL,
    warnings INTEGER NOT NULL
);
CREATE INDEX stretches_by_day ON stretches (camera, zone, day, still, ends);

-- Sightings that have been erased, and are hidden, but whose bytes are still to be wiped.
CREATE TABLE doomed (key INTEGER PRIMARY KEY REFERENCES sightings ON DELETE CASCADE);

-- Sources that have no row any more but have tombstones: how to know them again, and when those may go.
CREATE TABLE departed (
    digest TEXT PRIMARY KEY,
    path BLOB NOT NULL,
    size INTEGER NOT NULL,
    head TEXT,
    probe TEXT,
    seconds REAL NOT NULL,        -- Past any end, if it was never read to its own.
    ends REAL,                    -- Unix time. NULL for undated footage.
    held INTEGER NOT NULL         -- Whether any row of `files` has its digest.
);
CREATE INDEX departed_by_path ON departed (path);
CREATE INDEX departed_by_head ON departed (head) WHERE head IS NOT NULL;
CREATE INDEX departed_by_end ON departed (held, ends) WHERE ends IS NOT NULL;

-- Sources whose last file has been deleted.
CREATE TABLE gone (source INTEGER PRIMARY KEY REFERENCES sources ON DELETE CASCADE, since REAL NOT NULL);
CREATE INDEX gone_by_time ON gone (since);
