"""`setup`: finding cameras, trying their streams, and writing a site's first file. docs/setup.md explains it."""
