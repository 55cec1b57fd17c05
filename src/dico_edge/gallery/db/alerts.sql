-- Format 2's alerts. Both tables are made anew, since their keys change.

CREATE TABLE new_alerts (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    text TEXT NOT NULL,           -- This and the webhook are empty where there is none.
    webhook TEXT NOT NULL,
    name TEXT NOT NULL DEFAULT '',
    terms TEXT DEFAULT '{}'       -- Its other options. NULL for an alert of a site's file, of which only the name is kept.
);
INSERT INTO sqlite_sequence SELECT 'new_alerts', seq FROM sqlite_sequence WHERE name = 'alerts';
INSERT INTO new_alerts (id, text, webhook) SELECT id, text, webhook FROM alerts;

CREATE TABLE new_deliveries (
    alert INTEGER NOT NULL REFERENCES new_alerts ON DELETE CASCADE,
    key INTEGER NOT NULL REFERENCES sightings ON DELETE CASCADE,
    score REAL NOT NULL,
    strength REAL NOT NULL,
    tries INTEGER NOT NULL DEFAULT 0,
    due REAL,                     -- NULL once it has been sent or given up.
    channel TEXT NOT NULL DEFAULT 'webhook',  -- or mqtt
    queued REAL NOT NULL DEFAULT 0,
    PRIMARY KEY (key, alert, channel)
);
INSERT INTO new_deliveries (alert, key, score, strength, tries, due)
SELECT alert, key, score, strength, tries, due FROM deliveries;

DROP TABLE deliveries;
DROP TABLE alerts;
ALTER TABLE new_alerts RENAME TO alerts;
ALTER TABLE new_deliveries RENAME TO deliveries;
CREATE INDEX deliveries_due ON deliveries (due) WHERE due IS NOT NULL;
