"""`site.toml`: one file that holds a site's cameras, retention and alerts."""
