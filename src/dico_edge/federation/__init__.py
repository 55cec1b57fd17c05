"""Searching other sites' servers together with this one's galleries. Footage and vectors stay at each site."""
