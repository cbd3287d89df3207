CREATE TABLE answers (                  -- All that the node has said, other than the followed contracts' logs.
    chain smallint NOT NULL,
    kind text NOT NULL,
    subject bytea NOT NULL,             -- A refusal with none stands for every question of its kind.
    first_block bigint NOT NULL,
    last_block bigint NOT NULL,         -- What `data` holds of blocks outside these two is void.
    data bytea                          -- NULL where the node could not say.
);
ALTER TABLE answers ALTER data SET STORAGE EXTERNAL;

INSERT INTO answers
SELECT chain,
       CASE WHEN data IN ('code', 'balance', 'hash', 'time') THEN convert_from(data, 'SQL_ASCII')
            WHEN address = '' THEN 'transaction' ELSE 'call' END,
       CASE WHEN data IN ('code', 'balance', 'hash', 'time') THEN address
            WHEN address = '' THEN substring(data FROM 13) ELSE address || data END,
       block_number, block_number, reply
FROM calls;

-- Opening shares were kept as a call of balanceOf, whichever getter gave them.
INSERT INTO answers
SELECT chain, 'shares', address || substring(data FROM 17), block_number, block_number, reply
FROM calls WHERE substring(data FOR 4) = '\x70a08231' AND (chain, address) IN (SELECT chain, pool FROM ledger)
  AND block_number + 1 IN (
      SELECT start_block FROM contracts UNION SELECT last_block + 1 FROM gaps UNION SELECT first_block FROM leads
  );

INSERT INTO answers SELECT chain, 'transfers', tx_hash, block_number, block_number, transfers FROM receipts;

-- A key began with its kind. The keys of other lengths held many answers in one row, and are taken apart in Python.
INSERT INTO answers
SELECT chain, kind, substring(key FROM length(prefix) + 1), first_block, last_block, data
FROM evidence JOIN (
    VALUES ('logs:'::bytea, 37, 'search'), ('logs:earlier', 44, 'earlier logs'), ('logs:all', 20, 'earlier logs'),
           ('accrued:', 28, 'accruals')
) AS kinds (prefix, key_length, kind) ON length(key) = key_length;

CREATE INDEX ON answers (chain, kind, subject, last_block);
CREATE INDEX ON answers (chain, last_block);

-- By currency, the bets that differ from what today's rates give: how many, and what was paid over and under.
ALTER TABLE contracts ADD differences jsonb NOT NULL DEFAULT '{}';
