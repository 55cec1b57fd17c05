"""A gallery's storage: its SQLite database, its scan files, and all the SQL that reads and writes them."""
