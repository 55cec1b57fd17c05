"""Reading a description, the score, match strength and metrics. Search and training share this one copy."""
