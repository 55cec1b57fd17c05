-- Format 3's blur areas: the parts of a sighting's clip that an operator has chosen to blur in a case's redacted export.

-- An area outlives its entry in the case, so that a sighting that is taken out and put back is as safe as before.
CREATE TABLE blur_areas (
    case_id TEXT NOT NULL REFERENCES cases ON DELETE CASCADE,
    sighting TEXT NOT NULL,       -- Its id.
    id TEXT NOT NULL,             -- A hash of the next three.
    box TEXT NOT NULL,            -- Left, top, right and bottom in fractions of the frame, as JSON.
    start REAL,                   -- Seconds of the source. NULL is from the clip's start, or to its end.
    end REAL,
    PRIMARY KEY (sighting, case_id, id)
);

-- When a file grows or is indexed anew, its entries wait for the new sightings, and so do their areas.
CREATE TRIGGER blur_areas_follow_their_entry AFTER UPDATE OF sighting ON case_entries BEGIN
    UPDATE OR REPLACE blur_areas SET sighting = new.sighting WHERE sighting = old.sighting AND case_id = old.case_id;
END;

CREATE TRIGGER blur_areas_go_with_their_sighting AFTER DELETE ON sightings BEGIN
    DELETE FROM blur_areas WHERE sighting = old.id
    AND case_id NOT IN (SELECT case_id FROM case_entries WHERE key IS NULL AND cause IS NULL AND sighting = old.id);
END;

CREATE TRIGGER blur_areas_go_with_a_lost_entry AFTER UPDATE OF cause ON case_entries BEGIN
    DELETE FROM blur_areas WHERE sighting = old.sighting AND case_id = old.case_id;
END;
