-- name: bets
-- The index holds only the hash's first bytes, which keeps it small and quick to write.
SELECT block_number, log_index, placed_block, placed_log_index, is_ambiguous, status, reason FROM bets
WHERE substring(tx_hash FOR 7) = substring(%(tx)s::bytea FOR 7) AND tx_hash = %(tx)s AND chain + 0 = %(chain)s

-- name: findings
SELECT * FROM findings WHERE tx_hash = %(tx)s AND chain + 0 = %(chain)s ORDER BY log_index, kind

-- name: pending
SELECT block_number, log_index, 'pending' AS status, NULL AS reason FROM pending AS p
WHERE chain = %(chain)s AND %(tx)s = (
    SELECT tx_hash FROM logs WHERE (chain, block_number, log_index) = (p.chain, p.block_number, p.log_index)
)
