"""The cash check, which is law 2: what the rules say is due, against what the chain shows to have moved."""
