"""Captioned person crops."""
