-- name: create
CREATE TABLE logs (block_number, log_index, block_hash, block_time, tx_hash, address, topics, data);
CREATE TABLE removed AS SELECT * FROM logs;

-- name: index
CREATE INDEX logs_by_position ON logs (block_number, log_index);
CREATE INDEX removed_by_position ON removed (block_number, log_index);

-- name: drop_removed
-- A node announces a reorg by sending logs again as removed. Their whole block is gone with them.
-- Where either lacks the block's hash, only the log's own twin can be told.
DELETE FROM logs
WHERE block_hash IN (SELECT block_hash FROM removed WHERE block_hash != x'')
   OR EXISTS (
       SELECT 1 FROM removed
       WHERE (block_number, log_index, tx_hash, address, topics, data)
           = (logs.block_number, logs.log_index, logs.tx_hash, logs.address, logs.topics, logs.data)
         AND x'' IN (block_hash, logs.block_hash)
   );

-- name: block_with_two_hashes
SELECT block_number, min(block_hash), max(block_hash) FROM logs WHERE block_hash != x''
GROUP BY block_number HAVING min(block_hash) != max(block_hash) LIMIT 1;

-- name: transaction_in_two_blocks
SELECT tx_hash, min(block_number), max(block_number) FROM logs
GROUP BY tx_hash HAVING min(block_number) != max(block_number) LIMIT 1;

-- name: repeated_positions
CREATE TABLE repeated AS
SELECT block_number, log_index, min(rowid) AS kept FROM logs GROUP BY block_number, log_index HAVING count(*) > 1;

-- name: two_logs_at_one_position
SELECT first.block_number, first.log_index, first.tx_hash, other.tx_hash
FROM repeated
CROSS JOIN logs AS first ON first.rowid = kept
CROSS JOIN logs AS other ON (other.block_number, other.log_index) = (first.block_number, first.log_index)
WHERE (first.tx_hash, first.address, first.topics, first.data) != (other.tx_hash, other.address, other.topics, other.data)
LIMIT 1;

-- name: merge_repeats
-- One copy may have the hash or the time that another lacks.
UPDATE logs SET (block_hash, block_time) = (
    SELECT max(block_hash), max(block_time) FROM logs AS other
    WHERE (other.block_number, other.log_index) = (logs.block_number, logs.log_index)
)
WHERE rowid IN (SELECT kept FROM repeated);

-- name: drop_repeats
DELETE FROM logs
WHERE rowid IN (SELECT logs.rowid FROM repeated CROSS JOIN logs USING (block_number, log_index) WHERE logs.rowid != kept);
