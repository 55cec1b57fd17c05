"""Re-identification: the rules that say which sightings are one person. gallery/ stores what they decide."""
