"""Following a chain: steps, reorgs, repairs and periodic checks."""
