-- What format 2 adds for live cameras.

-- Sightings that were stored for an alert while their people were still in view. They have no scan rows yet.
CREATE TABLE unfinished (key INTEGER PRIMARY KEY REFERENCES sightings ON DELETE CASCADE);

CREATE TABLE clips (
    key INTEGER PRIMARY KEY REFERENCES sightings ON DELETE CASCADE,
    start REAL NOT NULL,          -- The second of the source at which its first frame lies.
    end REAL NOT NULL,
    checksum INTEGER NOT NULL,
    mp4 BLOB NOT NULL
);
