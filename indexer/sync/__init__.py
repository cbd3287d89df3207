"""Following a chain: steps, reorgs, repairs and reviews."""
