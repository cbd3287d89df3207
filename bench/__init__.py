"""Benchmarks. Run them from the checkout, as `python -m bench.race`."""
