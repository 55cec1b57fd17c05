"""Reading sightings, coverage and zones, and the index that a search scans."""
