-- What format 3 adds for learning a site. All of it can be learned again, and none of it outlives its sightings.

-- The appearance descriptors of a track's single views, which show how one person's pictures differ.
-- Only the latest sightings keep theirs.
CREATE TABLE view_descriptors (
    key INTEGER PRIMARY KEY REFERENCES sightings ON DELETE CASCADE,
    views INTEGER NOT NULL,
    descriptors BLOB NOT NULL     -- In INT8, one after another.
);

-- The site's own measure of likeness. It has one row or none.
CREATE TABLE site_metric (
    id INTEGER PRIMARY KEY AUTOINCREMENT,  -- A row is never changed, only replaced, so readers can remember it.
    data BLOB NOT NULL            -- NumPy's .npz.
);

-- The sightings that the metric was fitted to.
CREATE TABLE learned_from (key INTEGER PRIMARY KEY REFERENCES sightings ON DELETE CASCADE);

-- Pairs of one day's sightings that are among each other's closest matches by the metric. `low` is the lower key.
CREATE TABLE neighbours (
    low INTEGER NOT NULL REFERENCES appearances ON DELETE CASCADE,
    high INTEGER NOT NULL REFERENCES appearances ON DELETE CASCADE,
    PRIMARY KEY (low, high)
) WITHOUT ROWID;
CREATE INDEX neighbours_by_high ON neighbours (high);

-- A mean gives away any one of its terms to somebody who holds the others. So the metric is deleted with any sighting
-- that it was fitted to, in the same transaction, whatever deletes that. It is then fitted again to those that are left.
CREATE TRIGGER site_metric_goes_with_its_sightings AFTER DELETE ON learned_from BEGIN
    DELETE FROM site_metric;
END;
