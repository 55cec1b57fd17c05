"""Admitting files to a gallery, reading them here or on a cluster, and rebuilding."""
