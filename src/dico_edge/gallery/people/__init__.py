"""Linking stored sightings into people, and setting static objects aside."""
