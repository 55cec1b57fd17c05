"""`site.toml`: its schema and secrets, and the typed settings that it and a command's arguments resolve to."""
