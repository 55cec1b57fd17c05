-- What format 3 adds for alerts that end, and for the inbox.

-- An alert with no row here is on, and never expires. Times are Unix times.
CREATE TABLE alert_states (
    alert INTEGER PRIMARY KEY REFERENCES alerts ON DELETE CASCADE,
    created REAL,
    expires REAL,
    paused INTEGER NOT NULL,
    removed REAL                  -- The alert is hidden from then, and deleted once that can no longer be undone.
);

-- The embedding of the person in an alert's photo. The photo itself is never stored, and this is wiped when the alert ends.
CREATE TABLE alert_photos (
    alert INTEGER PRIMARY KEY REFERENCES alerts ON DELETE CASCADE,
    fingerprint TEXT NOT NULL,    -- Of the model that made it.
    embedding BLOB NOT NULL       -- NumPy's .npz.
);

-- Every sighting that matched an alert of the inbox. Those of one person are gathered into one match when they are read.
CREATE TABLE inbox (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    alert INTEGER NOT NULL REFERENCES alerts ON DELETE CASCADE,
    key INTEGER NOT NULL REFERENCES sightings ON DELETE CASCADE,
    strength REAL NOT NULL,
    arrived REAL NOT NULL,
    cooldown REAL NOT NULL,       -- The alert's, at that time. The gallery does not hold the options of a site's own alerts.
    status TEXT NOT NULL DEFAULT 'new',  -- or confirmed or dismissed
    judged REAL,
    judged_by TEXT,
    UNIQUE (key, alert)
);
CREATE INDEX inbox_by_alert ON inbox (alert);
