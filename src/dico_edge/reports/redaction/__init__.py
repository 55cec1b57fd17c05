"""Blurring everybody but the subject of a sighting. docs/cases.md says what that promises."""
