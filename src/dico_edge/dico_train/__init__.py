"""The DiCo model and its trainer."""
