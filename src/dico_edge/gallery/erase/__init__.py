"""Erasing sightings: on request, when they expire, and for the cap on size."""
