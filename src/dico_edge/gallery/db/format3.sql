-- What format 3 adds.

-- A checksum for each row of the other tables. checksums.py keeps them up to date, and says which tables have none.
CREATE TABLE row_checksums (
    name TEXT NOT NULL,           -- Of the table.
    row INTEGER NOT NULL,         -- Its rowid.
    checksum INTEGER NOT NULL,
    PRIMARY KEY (name, row)
) WITHOUT ROWID;

-- A summary of where each sighting's path goes, so that a search by zone reads only the paths that may cross the zone.
-- It follows from `sightings`, and `repair` remakes it.
CREATE TABLE path_extents (
    key INTEGER PRIMARY KEY REFERENCES sightings ON DELETE CASCADE,
    min_x REAL NOT NULL,          -- The bounding box, in fractions of the frame.
    min_y REAL NOT NULL,
    max_x REAL NOT NULL,
    max_y REAL NOT NULL,
    detail BLOB NOT NULL          -- The grid cells that it touches and how far it travels: DETAIL in path_extents.py.
);

-- How often the gallery had been rebuilt when `look` was computed. An older one is computed again when it is next needed.
ALTER TABLE appearances ADD COLUMN look_version INTEGER NOT NULL DEFAULT 0;
