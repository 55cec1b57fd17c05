"""Alerts: their rules, matching sightings against them, and sending the matches by webhook and MQTT."""
