"""One file per database format. A released one is never edited."""
