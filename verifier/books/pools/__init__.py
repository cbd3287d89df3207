"""Pools: one book for every kind, with its ledger, its audit and its statements."""
