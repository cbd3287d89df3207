-- Nearly every bet is closed soon after it was placed, and is found from its placement by reading on from there.
CREATE INDEX late_bets ON bets (chain, placed_block) WHERE block_number > placed_block + 1000;
