"""Connecting to a live camera of any kind, and receiving its compressed pictures with their times."""
