"""A real local chain: anvil, reference contracts, traffic, and a pytest plugin."""
