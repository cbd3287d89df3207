"""Pairing, the checks, pool ledgers and statements."""
