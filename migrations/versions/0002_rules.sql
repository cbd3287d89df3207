-- The verdicts of an older engine stay readable until the next sync derives them again.
ALTER TABLE chains ADD engine integer NOT NULL DEFAULT 1;

ALTER TABLE logs ADD is_compressed boolean NOT NULL DEFAULT false;  -- Whether `data` is an LZ4 block, after its size.

-- `part` counts the bets of one log.
ALTER TABLE bets
    ADD part integer NOT NULL DEFAULT 0,
    ADD placed_part integer NOT NULL DEFAULT 0,
    DROP is_ambiguous,
    DROP CONSTRAINT bets_pkey,
    ADD PRIMARY KEY (chain, block_number, log_index, part);

ALTER TABLE pending
    ADD part integer NOT NULL DEFAULT 0,
    DROP is_ambiguous,
    DROP CONSTRAINT pending_pkey,
    ADD PRIMARY KEY (chain, block_number, log_index, part);

CREATE TABLE turns (                    -- Further logs that a bet depends on: its moves, its draw, a rival for its key.
    chain smallint NOT NULL,
    block_number bigint NOT NULL,       -- In which that became so.
    log_block bigint NOT NULL,
    log_index integer NOT NULL,
    placed_block bigint NOT NULL,
    placed_log_index integer NOT NULL,
    is_outcome boolean NOT NULL         -- The bet has won, and waits for its claim.
);
CREATE INDEX ON turns (chain, placed_block, placed_log_index);
CREATE INDEX ON turns (chain, block_number);

CREATE INDEX ON calls (chain, block_number);
