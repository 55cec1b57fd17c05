-- What format 3 adds for teams: accounts, the audit log's chain, holds, and cases that reach other sites.

CREATE TABLE users (
    key TEXT PRIMARY KEY,         -- The name with its case and spacing folded.
    name TEXT NOT NULL,
    role TEXT NOT NULL,           -- viewer, operator or admin
    cameras TEXT,                 -- A JSON list. NULL is every camera.
    password TEXT,                -- Its Argon2 hash. NULL for a program, or for somebody who signs in at a proxy.
    token TEXT UNIQUE,            -- The SHA-256 of the user's token, if they have one.
    created REAL NOT NULL
);

CREATE TABLE sessions (
    cookie TEXT PRIMARY KEY,      -- Its SHA-256.
    user TEXT NOT NULL,           -- A key of `users`, or "token".
    proof TEXT NOT NULL,          -- A hash of the cookie and the secret that was given for it, so it ends if that changes.
    expires REAL NOT NULL
);

-- It stands beside `audit`, so that it still ends where the log should when the log's last entries are removed.
CREATE TABLE audit_hashes (
    entry INTEGER PRIMARY KEY,    -- The rowid in `audit`.
    hash TEXT NOT NULL,           -- The SHA-256 of the entry and of the hash before it: see audit_chain.py.
    trimmed_to TEXT               -- If the entry says that older ones were trimmed, the hash of the last of those.
);
CREATE INDEX audit_by_time ON audit (time);  -- VACUUM numbers a table's rows afresh unless it has an index.

CREATE TABLE holds (
    case_id TEXT PRIMARY KEY REFERENCES cases ON DELETE CASCADE,
    until REAL NOT NULL,          -- Until then, retention and the cap on size spare the case's sightings.
    reason TEXT NOT NULL
);

-- Every camera that a case has drawn on, which decides who may see it. A row outlives its sightings, as notes on them do.
CREATE TABLE case_cameras (
    case_id TEXT NOT NULL REFERENCES cases ON DELETE CASCADE,
    site TEXT NOT NULL,           -- "local", or the name of another site, which then holds a part of the case.
    camera TEXT NOT NULL,
    PRIMARY KEY (case_id, site, camera)
);
INSERT INTO case_cameras
SELECT DISTINCT case_id, 'local', camera FROM case_entries JOIN sources USING (digest);
