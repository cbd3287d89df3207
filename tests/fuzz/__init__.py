"""Fuzz targets, each with `SEEDS` and a `check` of one input. docs/verify.md says how to run them."""
