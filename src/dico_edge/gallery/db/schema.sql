-- Gallery format 1. Paths are bytes, since a name need not be UTF-8. Times in a source are seconds from its start.
CREATE TABLE meta (name TEXT PRIMARY KEY, value TEXT NOT NULL);

CREATE TABLE sources (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    digest TEXT NOT NULL UNIQUE,  -- SHA-256 of the content.
    path BLOB NOT NULL,           -- For a stream, its address with no credentials.
    kind TEXT NOT NULL,           -- video, still or stream
    size INTEGER NOT NULL,
    settings TEXT NOT NULL,
    metadata TEXT,                -- The time in the container or EXIF.
    camera TEXT NOT NULL,
    camera_from TEXT NOT NULL,
    recorded REAL,                -- The first frame's Unix time.
    time_from TEXT,
    zone TEXT NOT NULL,
    indexed REAL NOT NULL,
    seconds REAL NOT NULL,
    seekable INTEGER NOT NULL,
    complete INTEGER NOT NULL,
    warnings TEXT NOT NULL,
    resume TEXT                   -- The scanner's state, while the file is unfinished.
);
CREATE INDEX sources_by_path ON sources (path);

-- Every path that was offered: what it held, or why it was not read.
CREATE TABLE files (path BLOB PRIMARY KEY, stamp TEXT, digest TEXT, problem TEXT);
CREATE INDEX files_by_digest ON files (digest);

CREATE TABLE gaps (
    source INTEGER NOT NULL REFERENCES sources ON DELETE CASCADE,
    start REAL NOT NULL,
    end REAL NOT NULL,
    cause TEXT NOT NULL,
    PRIMARY KEY (source, start, cause)
);

CREATE TABLE sightings (
    key INTEGER PRIMARY KEY AUTOINCREMENT,
    id TEXT NOT NULL UNIQUE,
    source INTEGER NOT NULL REFERENCES sources,
    start REAL NOT NULL,
    end REAL NOT NULL,
    path TEXT NOT NULL,
    view TEXT NOT NULL            -- The path row of the best crop and the context frame.
);
CREATE INDEX sightings_by_source ON sightings (source, start);

-- The global vector in FP16, then in INT8 any concept slots, part slots and scan row.
-- A second fingerprint is present only during a rebuild.
CREATE TABLE vectors (
    key INTEGER NOT NULL REFERENCES sightings ON DELETE CASCADE,
    fingerprint TEXT NOT NULL,
    data BLOB NOT NULL,
    checksum INTEGER NOT NULL,
    PRIMARY KEY (key, fingerprint)
);

-- Place 0 is the context frame; the crops follow, best first.
CREATE TABLE pictures (
    key INTEGER NOT NULL REFERENCES sightings ON DELETE CASCADE,
    place INTEGER NOT NULL,
    jpeg BLOB NOT NULL,
    checksum INTEGER NOT NULL,
    PRIMARY KEY (key, place)
);

-- A caption keeps its path, so that it finds its person again when the file is indexed at other settings.
CREATE TABLE captions (
    sighting TEXT,
    source INTEGER NOT NULL REFERENCES sources ON DELETE CASCADE,
    start REAL NOT NULL,
    path TEXT NOT NULL,
    text TEXT NOT NULL,
    created REAL NOT NULL,
    UNIQUE (sighting, text)
);

-- One person's path, or with no path everybody who appears up to `until`.
CREATE TABLE tombstones (digest TEXT NOT NULL, until REAL NOT NULL, path TEXT);
CREATE INDEX tombstones_by_digest ON tombstones (digest);

CREATE TABLE audit (time REAL NOT NULL, user TEXT NOT NULL, action TEXT NOT NULL, detail TEXT NOT NULL);

CREATE TABLE alerts (id INTEGER PRIMARY KEY AUTOINCREMENT, text TEXT NOT NULL, webhook TEXT NOT NULL, UNIQUE (text, webhook));

CREATE TABLE deliveries (
    alert INTEGER NOT NULL REFERENCES alerts ON DELETE CASCADE,
    key INTEGER NOT NULL REFERENCES sightings ON DELETE CASCADE,
    score REAL NOT NULL,
    strength REAL NOT NULL,
    tries INTEGER NOT NULL DEFAULT 0,
    due REAL,                     -- NULL once it has been sent or given up.
    PRIMARY KEY (key, alert)
);
