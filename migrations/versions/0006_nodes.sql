CREATE TABLE leads (                    -- A second cursor, which follows the head while older blocks are still read.
    id smallint PRIMARY KEY REFERENCES chains,
    first_block bigint NOT NULL,
    audited_block bigint,               -- How far the pools were audited when it began. The rest are as in `chains`.
    version bigint NOT NULL,
    indexed_block bigint NOT NULL,
    indexed_hash bytea,
    indexed_time bigint,
    final_block bigint NOT NULL,
    final_hash bytea,
    final_time bigint,
    rules_hash text NOT NULL,
    derive_from bigint,
    is_stale boolean NOT NULL DEFAULT false,
    is_backfilling boolean NOT NULL DEFAULT false
);

CREATE TABLE gaps (                     -- Blocks that are passed over unread.
    chain smallint NOT NULL REFERENCES chains,
    first_block bigint NOT NULL,
    last_block bigint NOT NULL,
    PRIMARY KEY (chain, first_block)
);

CREATE TABLE usage (                    -- Calls to the nodes in the last day.
    chain smallint NOT NULL,
    purpose text NOT NULL,              -- While there is a lead, 'lead' and 'history'. Otherwise 'following'.
    hour timestamptz NOT NULL,
    method text NOT NULL,
    calls bigint NOT NULL,
    PRIMARY KEY (chain, purpose, hour, method)
);

CREATE TABLE tallies (                  -- The fairness tallies of players who have not played of late.
    chain smallint NOT NULL,
    block_number bigint NOT NULL,       -- Of the checkpoint that first left it out. The newest row holds.
    rank real NOT NULL,                 -- Those whose luck is least probable come highest.
    player bytea NOT NULL,
    tally bytea NOT NULL,
    PRIMARY KEY (chain, player, block_number)
);
CREATE INDEX ON tallies (chain, block_number);
CREATE INDEX ON tallies (chain, rank DESC);
