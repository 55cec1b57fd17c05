"""Storing, searching and erasing sightings."""
