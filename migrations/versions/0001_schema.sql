-- Amounts are NUMERIC with no precision, since sums can pass 78 digits. Block times are seconds since 1970.
-- `chain` is chains.id. The large tables have no foreign keys, which would halve the speed of COPY.

CREATE TABLE chains (
    id smallint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    name text NOT NULL UNIQUE,
    chain_id bigint NOT NULL,
    version bigint NOT NULL DEFAULT 0,  -- Every write compares and raises it.
    indexed_block bigint NOT NULL,
    indexed_hash bytea,
    indexed_time bigint,
    final_block bigint NOT NULL,
    final_hash bytea,
    final_time bigint,
    head_block bigint,
    rules_hash text NOT NULL,
    derive_from bigint,                 -- Rows from this block on wait to be derived again.
    is_stale boolean NOT NULL DEFAULT false,  -- The verdicts are not yet those of rules_hash.
    is_backfilling boolean NOT NULL DEFAULT false,
    advanced_at timestamptz NOT NULL DEFAULT now(),
    finalized_at timestamptz NOT NULL DEFAULT now(),
    error text,
    writer text,
    writer_seen_at timestamptz
);

CREATE TABLE contracts (
    chain smallint NOT NULL REFERENCES chains,
    address bytea NOT NULL,
    kind text NOT NULL,
    title text NOT NULL,
    start_block bigint NOT NULL,
    backfill_from bigint,               -- Its logs from here to the chain's cursor are still to be fetched.
    audited_block bigint,
    unverifiable_run integer NOT NULL DEFAULT 0,
    PRIMARY KEY (chain, address)
);

-- What the chain said. Rows leave these tables only when their block's hash changes.

CREATE TABLE logs (
    block_number bigint NOT NULL,
    block_time bigint NOT NULL,
    log_index integer NOT NULL,
    chain smallint NOT NULL,
    block_hash bytea NOT NULL,
    tx_hash bytea NOT NULL,
    address bytea NOT NULL,
    topics bytea NOT NULL,              -- Joined end to end.
    data bytea NOT NULL,
    PRIMARY KEY (chain, block_number, log_index)
) WITH (toast_tuple_target = 8160);     -- Compressing long logs one by one costs more than writing them.

CREATE TABLE blocks (                   -- Those at which a day or a statement ends.
    chain smallint NOT NULL,
    block_number bigint NOT NULL,
    block_hash bytea NOT NULL,
    block_time bigint NOT NULL,
    next_time bigint,
    PRIMARY KEY (chain, block_number)
);
CREATE INDEX ON blocks (chain, block_time);

CREATE TABLE tokens (                   -- Here and below, NULL means that the node was asked and could not say.
    chain smallint NOT NULL,
    address bytea NOT NULL,
    symbol text,
    decimals smallint,
    PRIMARY KEY (chain, address)
);

CREATE TABLE calls (
    chain smallint NOT NULL,
    address bytea NOT NULL,
    data bytea NOT NULL,
    block_number bigint NOT NULL,
    reply bytea,
    PRIMARY KEY (chain, address, data, block_number)
);

CREATE TABLE receipts (
    chain smallint NOT NULL,
    block_number bigint NOT NULL,
    tx_hash bytea NOT NULL,
    transfers bytea,                    -- Token, sender, receiver and amount: 92 bytes each.
    PRIMARY KEY (chain, block_number, tx_hash)
);

CREATE TABLE readings (
    chain smallint NOT NULL,
    pool bytea NOT NULL,
    block_number bigint NOT NULL,
    assets numeric,
    supply numeric,
    is_provisional boolean NOT NULL DEFAULT false,  -- Taken at a cursor, and dropped when that moves on.
    PRIMARY KEY (chain, pool, block_number)
);

CREATE TABLE drops (                    -- Pairs of readings between which a pool seemed to lose assets.
    chain smallint NOT NULL,
    pool bytea NOT NULL,
    block_number bigint NOT NULL,
    block_hash bytea NOT NULL,
    block_time bigint NOT NULL,
    assets numeric NOT NULL,
    earlier_block bigint NOT NULL,
    earlier_assets numeric NOT NULL,
    PRIMARY KEY (chain, pool, block_number)
);

-- What is derived from it.

CREATE TABLE bets (                     -- One row a settlement or refund.
    block_number bigint NOT NULL,
    block_time bigint NOT NULL,
    placed_block bigint,
    log_index integer NOT NULL,
    placed_log_index integer,
    rounds integer NOT NULL,
    chain smallint NOT NULL,
    is_ambiguous boolean NOT NULL,
    has_due boolean NOT NULL,
    status text NOT NULL,
    tx_hash bytea NOT NULL,
    contract bytea NOT NULL,
    bet_id numeric NOT NULL,
    player bytea,
    currency bytea,
    pool bytea,
    wagered numeric NOT NULL,
    paid numeric NOT NULL,
    lp_fee numeric NOT NULL,
    protocol_fee numeric NOT NULL,
    paid_due numeric,                   -- These three are NULL where they are as booked.
    lp_fee_due numeric,
    protocol_fee_due numeric,
    split jsonb,                        -- Recipient to [booked, due], where protocol_fee has other recipients.
    reason text,
    PRIMARY KEY (chain, block_number, log_index)
);
CREATE INDEX ON bets (substring(tx_hash FOR 7));
CREATE INDEX ON bets (bet_id);

CREATE TABLE pending (                  -- The logs that placed bets which are still open.
    chain smallint NOT NULL,
    block_number bigint NOT NULL,
    log_index integer NOT NULL,
    is_ambiguous boolean NOT NULL,
    PRIMARY KEY (chain, block_number, log_index)
);

CREATE TABLE rule_logs (
    chain smallint NOT NULL,
    block_number bigint NOT NULL,
    log_index integer NOT NULL,
    PRIMARY KEY (chain, block_number, log_index)
);

CREATE TABLE checkpoints (
    chain smallint NOT NULL,
    block_number bigint NOT NULL,
    is_whole boolean NOT NULL,
    entries bytea NOT NULL,
    PRIMARY KEY (chain, block_number)
);
ALTER TABLE checkpoints ALTER entries SET STORAGE EXTERNAL;

CREATE TABLE totals (                   -- Sums of `bets` by UTC day and by run of 16,384 blocks.
    chain smallint NOT NULL,
    first_block bigint NOT NULL,
    day integer NOT NULL,
    contract bytea NOT NULL,
    currency bytea NOT NULL,            -- Empty where it is unknown.
    verified bigint NOT NULL,
    mismatched bigint NOT NULL,
    unverifiable bigint NOT NULL,
    refunded bigint NOT NULL,
    unverified_bets bigint NOT NULL,
    rounds bigint NOT NULL,
    wagered numeric NOT NULL,
    paid numeric NOT NULL,
    lp_fee numeric NOT NULL,
    protocol_fee numeric NOT NULL,
    paid_due numeric NOT NULL,
    lp_fee_due numeric NOT NULL,
    protocol_fee_due numeric NOT NULL,
    PRIMARY KEY (chain, first_block, day, contract, currency)
);

CREATE TABLE split_totals (
    chain smallint NOT NULL,
    first_block bigint NOT NULL,
    day integer NOT NULL,
    contract bytea NOT NULL,
    currency bytea NOT NULL,
    recipient text NOT NULL,
    bets bigint NOT NULL,
    fee numeric NOT NULL,
    fee_due numeric NOT NULL,
    PRIMARY KEY (chain, first_block, day, contract, currency, recipient)
);

CREATE TABLE ledger (                   -- A pool just after a log, or at a block's end if log_index is 2147483647.
    chain smallint NOT NULL,
    pool bytea NOT NULL,
    currency bytea NOT NULL,
    block_number bigint NOT NULL,
    log_index integer NOT NULL,
    block_time bigint NOT NULL,
    assets numeric NOT NULL,
    books bytea NOT NULL,
    PRIMARY KEY (chain, pool, currency, block_number, log_index)
);
CREATE INDEX ON ledger (chain, block_number);

CREATE TABLE share_moves (
    chain smallint NOT NULL,
    pool bytea NOT NULL,
    holder bytea NOT NULL,
    block_number bigint NOT NULL,
    log_index integer NOT NULL,
    shares numeric NOT NULL,
    line text,                          -- The statement line that `value` belongs to.
    value numeric NOT NULL,
    PRIMARY KEY (chain, pool, holder, block_number, log_index)
);
CREATE INDEX ON share_moves (chain, block_number);

-- What people are told.

CREATE TABLE incidents (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    chain smallint NOT NULL REFERENCES chains,
    contract bytea,
    kind text NOT NULL,
    severity text NOT NULL,
    state text NOT NULL DEFAULT 'open' CHECK (state IN ('open', 'acknowledged', 'resolved', 'retracted')),
    count bigint NOT NULL,
    detail text,                        -- For an incident with no findings, such as a stalled chain.
    dedup_key uuid NOT NULL DEFAULT gen_random_uuid(),
    opened_at timestamptz NOT NULL DEFAULT now(),
    closed_at timestamptz,
    told_count bigint,
    told_at timestamptz,
    updates integer NOT NULL DEFAULT 0,
    notes jsonb NOT NULL DEFAULT '[]'
);
CREATE UNIQUE INDEX live_incidents ON incidents (chain, coalesce(contract, ''), kind)
    WHERE state IN ('open', 'acknowledged');

CREATE TABLE findings (
    chain smallint NOT NULL,
    id bytea NOT NULL,
    block_number bigint NOT NULL,
    log_index integer NOT NULL,         -- 2147483647 for a finding about a block.
    block_time bigint NOT NULL,
    tx_hash bytea,
    contract bytea NOT NULL,
    game text NOT NULL,
    player bytea,
    currency bytea,
    kind text NOT NULL,
    severity text NOT NULL,
    expected jsonb NOT NULL,
    actual jsonb NOT NULL,
    losses jsonb NOT NULL,
    message text NOT NULL,
    incident bigint REFERENCES incidents,
    derived_in bigint NOT NULL,         -- The chain's version that last derived it.
    PRIMARY KEY (chain, id)
);
CREATE INDEX ON findings (chain, block_number, log_index, id);
CREATE INDEX ON findings (incident, block_number);
CREATE INDEX ON findings (tx_hash);
CREATE INDEX ON findings (chain) WHERE kind = 'stuck';

CREATE TABLE outbox (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    incident bigint NOT NULL REFERENCES incidents,
    type text NOT NULL,
    note text,
    queued_at timestamptz NOT NULL DEFAULT now(),
    body text                           -- Written before the first attempt, and the same for every retry.
);

CREATE TABLE receivers (
    id text PRIMARY KEY,                -- A hash: the address itself is a secret.
    first_seen_at timestamptz NOT NULL DEFAULT now()
);

CREATE TABLE deliveries (               -- A message that a receiver is done with.
    receiver text NOT NULL REFERENCES receivers,
    message bigint NOT NULL REFERENCES outbox ON DELETE CASCADE,
    outcome text NOT NULL,
    done_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (receiver, message)
);

-- For analysts: docs/api.md describes these, and they keep their columns.

CREATE VIEW v_bets AS
SELECT chains.name AS chain, block_number, log_index, to_timestamp(block_time) AS time,
       block_number <= final_block AS is_final, '0x' || encode(tx_hash, 'hex') AS tx_hash,
       '0x' || encode(contract, 'hex') AS contract, contracts.kind AS game, '0x' || encode(player, 'hex') AS player,
       '0x' || encode(currency, 'hex') AS currency, status, reason, rounds, wagered, paid, lp_fee, protocol_fee,
       coalesce(paid_due, paid) AS paid_due, coalesce(lp_fee_due, lp_fee) AS lp_fee_due,
       coalesce(protocol_fee_due, protocol_fee) AS protocol_fee_due
FROM bets
JOIN chains ON chains.id = bets.chain
JOIN contracts ON (contracts.chain, contracts.address) = (bets.chain, bets.contract);

CREATE VIEW v_daily_fees AS
SELECT chains.name AS chain, date '1970-01-01' + day AS day, contracts.kind AS game,
       '0x' || encode(nullif(currency, ''), 'hex') AS currency, sum(verified + mismatched + unverifiable) AS bets,
       sum(wagered) AS wagered, sum(paid) AS paid, sum(lp_fee) AS lp_fee, sum(protocol_fee) AS protocol_fee,
       sum(paid_due) AS paid_due, sum(lp_fee_due) AS lp_fee_due, sum(protocol_fee_due) AS protocol_fee_due
FROM totals
JOIN chains ON chains.id = totals.chain
JOIN contracts ON (contracts.chain, contracts.address) = (totals.chain, totals.contract)
GROUP BY 1, 2, 3, 4;

CREATE VIEW v_findings AS
SELECT chains.name AS chain, encode(findings.id, 'hex') AS id, block_number, to_timestamp(block_time) AS time,
       '0x' || encode(tx_hash, 'hex') AS tx_hash, '0x' || encode(contract, 'hex') AS contract, game,
       '0x' || encode(player, 'hex') AS player, '0x' || encode(currency, 'hex') AS currency, kind, severity,
       expected, actual, message, incident
FROM findings
JOIN chains ON chains.id = findings.chain;

CREATE VIEW v_pool_history AS
SELECT chains.name AS chain, '0x' || encode(pool, 'hex') AS pool, '0x' || encode(currency, 'hex') AS currency,
       block_number, to_timestamp(nullif(block_time, 0)) AS time, assets
FROM ledger
JOIN chains ON chains.id = ledger.chain;
