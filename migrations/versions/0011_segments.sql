CREATE TABLE segments (                 -- Runs of blocks that have been read. The head is followed at the end of the last.
    chain smallint NOT NULL REFERENCES chains,
    first_block bigint NOT NULL,        -- 0 for a chain's first.
    skipped_from bigint,                -- The first block of the gap just before it, if there is one.
    is_lead boolean NOT NULL DEFAULT false,    -- It was begun before the blocks that precede it were verified.
    is_closed boolean NOT NULL DEFAULT false,  -- It is read up to a gap, final and audited.
    version bigint NOT NULL DEFAULT 0,  -- Every write compares and raises it.
    indexed_block bigint NOT NULL,
    indexed_hash bytea,
    indexed_time bigint,
    final_block bigint NOT NULL,
    final_hash bytea,
    final_time bigint,
    rules_hash text NOT NULL,           -- These two are what its verdicts were derived by.
    engine integer NOT NULL,
    derive_from bigint,                 -- Rows from this block on wait to be derived again.
    is_backfilling boolean NOT NULL DEFAULT false,
    logs_read jsonb NOT NULL DEFAULT '{}',     -- By contract, the spans of blocks whose logs are stored.
    audited jsonb NOT NULL DEFAULT '{}',       -- By pool, the span from its start_block to where its last audit ended.
    advanced_at timestamptz NOT NULL DEFAULT now(),
    finalized_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (chain, first_block)
);

-- A segment begins at block 0, after each gap, and where a lead did.
CREATE TEMPORARY TABLE bounds ON COMMIT DROP AS
SELECT *, lead(coalesce(skipped_from, first_block) - 1, 1, 1::bigint << 62) OVER (PARTITION BY chain ORDER BY first_block) AS last_block
FROM (
    SELECT chain, first_block, min(skipped_from) AS skipped_from FROM (
        SELECT id AS chain, 0 AS first_block, NULL::bigint AS skipped_from FROM chains
        UNION ALL SELECT chain, last_block + 1, first_block FROM gaps
        UNION ALL SELECT id, first_block, NULL FROM leads WHERE NOT EXISTS (
            SELECT FROM gaps WHERE chain = id AND leads.first_block BETWEEN gaps.first_block AND gaps.last_block
        )
    ) AS starts GROUP BY 1, 2
) AS merged;

-- Each takes the part of its old cursor that lies within it.
INSERT INTO segments
SELECT chain, b.first_block, skipped_from, is_lead, NOT is_lead AND c.indexed_block > last_block, c.version,
       reached, CASE WHEN reached = c.indexed_block THEN c.indexed_hash END,
       CASE WHEN reached = c.indexed_block THEN c.indexed_time END,
       final, CASE WHEN final = c.final_block THEN c.final_hash END, CASE WHEN final = c.final_block THEN c.final_time END,
       CASE WHEN c.is_stale THEN '' ELSE c.rules_hash END, chains.engine,
       CASE WHEN c.derive_from IS NOT NULL OR c.indexed_block < b.first_block - 1 THEN b.first_block END,
       c.is_backfilling, '{}', '{}', advanced_at, finalized_at
FROM bounds AS b
JOIN chains ON chains.id = chain
CROSS JOIN LATERAL (
    SELECT true AS is_lead, version, indexed_block, indexed_hash, indexed_time, final_block, final_hash, final_time,
           rules_hash, derive_from, is_stale, is_backfilling
    FROM leads WHERE id = chain AND leads.first_block <= b.first_block
    UNION ALL
    SELECT false, chains.version, chains.indexed_block, chains.indexed_hash, chains.indexed_time, chains.final_block,
           chains.final_hash, chains.final_time, chains.rules_hash, chains.derive_from, chains.is_stale, chains.is_backfilling
    ORDER BY 1 DESC LIMIT 1
) AS c
CROSS JOIN LATERAL (
    SELECT greatest(least(c.indexed_block, last_block), b.first_block - 1) AS reached,
           greatest(least(c.final_block, last_block), b.first_block - 1) AS final
) AS ends;

-- A lead that followed other rules may lack any contract's logs.
UPDATE segments AS s SET logs_read = coalesce((
    SELECT jsonb_object_agg(encode(address, 'hex'), jsonb_build_array(jsonb_build_array(first, last)))
    FROM (
        SELECT address, greatest(start_block, s.first_block) AS first,
               least(s.indexed_block, CASE WHEN NOT s.is_lead THEN backfill_from - 1 END) AS last
        FROM contracts JOIN chains ON id = chain
        WHERE chain = s.chain AND (NOT s.is_lead OR s.rules_hash = chains.rules_hash)
        UNION ALL
        SELECT address, greatest(first_block, s.first_block), least(s.indexed_block, last_block)
        FROM former_contracts WHERE chain = s.chain
    ) AS spans WHERE first <= last
), '{}'), audited = coalesce((
    SELECT jsonb_object_agg(encode(address, 'hex'), jsonb_build_array(greatest(start_block, s.first_block), least(block, s.indexed_block)))
    FROM contracts CROSS JOIN LATERAL (
        SELECT CASE WHEN EXISTS (SELECT FROM leads WHERE id = chain)
                    THEN (SELECT audited_block FROM leads WHERE id = chain) ELSE audited_block END AS block
    ) AS reached
    WHERE chain = s.chain AND block >= s.first_block AND audited_block IS NOT NULL AND NOT s.is_lead
), '{}');

-- A lead sums its bets apart, so that it never waits for a transaction that derives the history again.
ALTER TABLE totals ADD is_lead boolean NOT NULL DEFAULT false, DROP CONSTRAINT totals_pkey,
    ADD PRIMARY KEY (chain, first_block, day, contract, currency, lack, is_lead);
ALTER TABLE split_totals ADD is_lead boolean NOT NULL DEFAULT false, DROP CONSTRAINT split_totals_pkey,
    ADD PRIMARY KEY (chain, first_block, day, contract, currency, recipient, is_lead);

CREATE VIEW cursors AS                  -- How far each chain's history has come, which is as far as reports reach.
SELECT id, name, chain_id, head_block, error, chains.rules_hash,
       s.indexed_block, s.indexed_hash, s.indexed_time, s.final_block, s.final_hash, s.final_time,
       s.derive_from, s.is_backfilling, s.advanced_at, s.finalized_at,
       EXISTS (
           SELECT FROM segments WHERE chain = id AND first_block <= s.first_block AND rules_hash <> chains.rules_hash
       ) AS is_stale
FROM chains
CROSS JOIN LATERAL (SELECT * FROM segments WHERE chain = id AND NOT is_closed ORDER BY first_block LIMIT 1) AS s;

CREATE OR REPLACE VIEW v_bets AS
SELECT cursors.name AS chain, block_number, log_index, to_timestamp(block_time) AS time,
       block_number <= final_block AS is_final, '0x' || encode(tx_hash, 'hex') AS tx_hash,
       '0x' || encode(contract, 'hex') AS contract, contracts.kind AS game, '0x' || encode(player, 'hex') AS player,
       '0x' || encode(currency, 'hex') AS currency, status,
       CASE WHEN status = 'partial' THEN coalesce(cash_reason, draw_reason) ELSE reason END AS reason,
       rounds, wagered, paid, lp_fee, protocol_fee,
       coalesce(paid_due, paid) AS paid_due, coalesce(lp_fee_due, lp_fee) AS lp_fee_due,
       coalesce(protocol_fee_due, protocol_fee) AS protocol_fee_due
FROM bets
JOIN cursors ON cursors.id = bets.chain
JOIN contracts ON (contracts.chain, contracts.address) = (bets.chain, bets.contract);

DROP TABLE leads, gaps, former_contracts;
ALTER TABLE contracts DROP backfill_from, DROP audited_block;
ALTER TABLE chains DROP version, DROP indexed_block, DROP indexed_hash, DROP indexed_time, DROP final_block,
    DROP final_hash, DROP final_time, DROP derive_from, DROP is_stale, DROP is_backfilling, DROP advanced_at,
    DROP finalized_at, DROP engine;
