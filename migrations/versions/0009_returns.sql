-- Findings that deriving again has removed. One that comes back within a day rejoins its incident.
CREATE TABLE withdrawn_findings (
    chain smallint NOT NULL,
    incident bigint NOT NULL REFERENCES incidents,
    tx_hash bytea,
    block_number bigint NOT NULL,
    withdrawn_at timestamptz NOT NULL DEFAULT now()
);
CREATE INDEX ON withdrawn_findings (incident);

-- Contracts that have left the configuration, with the blocks whose logs are still stored, in case they are put back.
CREATE TABLE former_contracts (
    chain smallint NOT NULL,
    address bytea NOT NULL,
    first_block bigint NOT NULL,
    last_block bigint NOT NULL,
    PRIMARY KEY (chain, address)
);
