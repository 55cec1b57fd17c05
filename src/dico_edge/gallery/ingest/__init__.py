"""Storing sources and their sightings, less those that were erased before."""
