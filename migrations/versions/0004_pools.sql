ALTER TABLE bets ADD edge numeric;      -- What its pool expected from the odds alone, where that is no fee.

-- One contract can keep a pool for each of several currencies. Until now each had one, which its ledger names.
ALTER TABLE share_moves ADD currency bytea NOT NULL DEFAULT '';
ALTER TABLE readings ADD currency bytea NOT NULL DEFAULT '';
ALTER TABLE drops ADD currency bytea NOT NULL DEFAULT '';

WITH pools AS (SELECT DISTINCT chain, pool, currency FROM ledger),
    moves AS (UPDATE share_moves AS t SET currency = p.currency FROM pools AS p WHERE (t.chain, t.pool) = (p.chain, p.pool)),
    read AS (UPDATE readings AS t SET currency = p.currency FROM pools AS p WHERE (t.chain, t.pool) = (p.chain, p.pool))
UPDATE drops AS t SET currency = p.currency FROM pools AS p WHERE (t.chain, t.pool) = (p.chain, p.pool);

ALTER TABLE share_moves ALTER currency DROP DEFAULT, DROP CONSTRAINT share_moves_pkey,
    ADD PRIMARY KEY (chain, pool, holder, block_number, log_index, currency);
ALTER TABLE readings ALTER currency DROP DEFAULT, DROP CONSTRAINT readings_pkey,
    ADD PRIMARY KEY (chain, pool, block_number, currency);
ALTER TABLE drops ALTER currency DROP DEFAULT, DROP CONSTRAINT drops_pkey,
    ADD PRIMARY KEY (chain, pool, block_number, currency);
