"""Previews and exports that run in the background of a server, and the files that they keep for a while."""
