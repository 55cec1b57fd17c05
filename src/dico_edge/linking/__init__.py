"""The rules that say which sightings are one person. They hold no SQL: gallery/ stores what they decide."""
