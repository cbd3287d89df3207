-- Each check passed, failed, or is NULL where it was not made. Older verdicts covered only the amounts.
ALTER TABLE bets ADD draw_ok boolean, ADD amounts_ok boolean, ADD cash_ok boolean;
UPDATE bets SET amounts_ok = status = 'verified' WHERE status IN ('verified', 'mismatched');

ALTER TABLE totals
    ADD draw_passed bigint NOT NULL DEFAULT 0,
    ADD draw_failed bigint NOT NULL DEFAULT 0,
    ADD amounts_passed bigint NOT NULL DEFAULT 0,
    ADD amounts_failed bigint NOT NULL DEFAULT 0,
    ADD cash_passed bigint NOT NULL DEFAULT 0,
    ADD cash_failed bigint NOT NULL DEFAULT 0;
UPDATE totals SET amounts_passed = verified, amounts_failed = mismatched;

CREATE TABLE evidence (                 -- What the node said of a run of blocks: others' logs, traces, balances, fees.
    chain smallint NOT NULL,
    key bytea NOT NULL,
    first_block bigint NOT NULL,
    last_block bigint NOT NULL,         -- A reorg lowers it, and what `data` holds of later blocks is then void.
    data bytea                          -- MessagePack in an LZ4 block, or NULL where the node could not say.
);
ALTER TABLE evidence ALTER data SET STORAGE EXTERNAL;
CREATE INDEX ON evidence (chain, key, last_block);
CREATE INDEX ON evidence (chain, last_block);

CREATE TABLE changes (
    chain smallint NOT NULL,
    noticed_block bigint NOT NULL,      -- A getter's change is noticed at a later log.
    noticed_log_index integer NOT NULL,
    part integer NOT NULL,
    block_number bigint NOT NULL,
    log_index integer NOT NULL,         -- 2147483647 for a change with no event.
    block_time bigint NOT NULL,
    tx_hash bytea,
    contract bytea NOT NULL,
    kind text NOT NULL,
    name text NOT NULL,
    old text,
    new text,
    PRIMARY KEY (chain, noticed_block, noticed_log_index, part)
);
CREATE INDEX ON changes (chain, block_number, log_index);
