"""Watching streams and folders, and alerting."""
