"""The SQLite file: opening, schemas, migrations, checksums, and how rows are encoded."""
