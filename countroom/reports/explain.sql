-- name: block
-- The index on bets holds only the hash's first bytes, which keeps it small and quick to write. Logs have no index by
-- hash, so they are scanned only for a transaction that closed no bet.
SELECT coalesce(
    (
        SELECT block_number FROM bets
        WHERE substring(tx_hash FOR 7) = substring(%(tx)s::bytea FOR 7) AND tx_hash = %(tx)s AND chain + 0 = %(chain)s
        LIMIT 1
    ),
    (SELECT block_number FROM logs WHERE chain = %(chain)s AND tx_hash = %(tx)s LIMIT 1)
)

-- name: turned
-- The placements of the bets that took a turn at these logs.
SELECT placed_block, placed_log_index FROM turns
WHERE chain = %(chain)s AND block_number = %(block)s AND log_block = %(block)s AND log_index = ANY(%(log_indexes)s)

-- name: closed_in
SELECT * FROM bets WHERE chain = %(chain)s AND block_number = %(block)s AND tx_hash = %(tx)s

-- name: open_at
SELECT part FROM pending WHERE (chain, block_number, log_index) = (%(chain)s, %(block)s, %(log_index)s)

-- name: closing
SELECT * FROM bets
WHERE chain = %(chain)s AND block_number >= %(block)s AND placed_block = %(block)s AND placed_log_index = %(log_index)s
ORDER BY block_number LIMIT %(count)s

-- name: findings
SELECT * FROM findings
WHERE (tx_hash = %(tx)s OR (tx_hash = ANY(%(placing)s::bytea[]) AND kind = 'transfer') OR (tx_hash = ANY(%(closing)s) AND (block_number, log_index) IN (
    SELECT * FROM unnest(%(blocks)s::bigint[], %(log_indexes)s::integer[])
))) AND chain + 0 = %(chain)s
ORDER BY block_number, log_index, kind
