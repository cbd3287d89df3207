"""Chain to Postgres. It knows no game."""
