"""Steals from honest histories in seeded ways, to test that no theft passes."""
