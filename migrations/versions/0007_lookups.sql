-- Any transaction is found by Bloom filters over the logs. Vacuum builds them, so they cost a COPY next to nothing.
DROP INDEX bets_substring_idx;
CREATE INDEX logs_by_transaction ON logs
    USING brin (tx_hash bytea_bloom_ops(n_distinct_per_range = 2000, false_positive_rate = 0.001))
    WITH (pages_per_range = 64, autosummarize = on);

-- An address's first bytes keep this small and quick to write.
CREATE INDEX bets_by_player ON bets (substring(player, 1, 7));

-- Nearly every bet is verified soon after it was placed, and is found from its placement by reading on from there.
CREATE INDEX unusual_bets ON bets (chain, placed_block) WHERE status <> 'verified' OR block_number > placed_block + 1000;
