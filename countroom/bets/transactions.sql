-- name: blocks
SELECT chain, block_number FROM logs WHERE tx_hash = %s

-- name: unused_draws
SELECT DISTINCT placed_block, placed_tx_hash, drawn_in FROM unused_draws WHERE (chain, tx_hash) = (%s, %s) ORDER BY 1, 2

-- name: moves
SELECT * FROM share_moves
WHERE chain = %(chain)s AND block_number = %(block)s AND log_index = ANY(%(log_indexes)s) AND line IS NOT NULL
ORDER BY log_index, line
