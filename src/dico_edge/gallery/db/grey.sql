-- Sightings whose crops have no colour, as under infrared.
CREATE TABLE grey_sightings (key INTEGER PRIMARY KEY REFERENCES sightings ON DELETE CASCADE);
