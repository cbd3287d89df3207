"""Turns logs into verdicts: logs → records → pair → judge → post → rows. `derive.py` is the place to start."""
