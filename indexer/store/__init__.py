"""The database: its schema, and what the writer reads and writes."""
