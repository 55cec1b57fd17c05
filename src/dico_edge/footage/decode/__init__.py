"""Decoding video files and live streams, and giving their frames times."""
