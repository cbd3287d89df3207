CREATE TABLE duties (                   -- What the daemon must keep doing, and how that last went.
    chain smallint,                     -- NULL for a receiver's.
    name text NOT NULL,
    rules_hash text,                    -- The chain's, at the time. Other contracts may bring other duties.
    succeeded_at timestamptz,
    failing_since timestamptz,          -- This and the next two are NULL after a success.
    failed_at timestamptz,
    error text
);
CREATE UNIQUE INDEX ON duties (coalesce(chain, 0), name);

-- An incident about a receiver has no chain.
ALTER TABLE incidents ALTER chain DROP NOT NULL, ADD receiver text;
CREATE UNIQUE INDEX ON incidents (receiver) WHERE state IN ('open', 'acknowledged');

-- The values of `min_severity` that a message is for. NULL means all that its incident's severity reaches.
ALTER TABLE outbox ADD audience text[];
