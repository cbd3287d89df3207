-- name: blocks
SELECT chain, block_number FROM logs WHERE tx_hash = %s

-- name: draws
-- A bet whose callback failed is still open, was refunded, or was settled late. Searches at a token are for its transfers.
WITH waits AS (
    SELECT range_agg(blocks) AS blocks FROM (
        SELECT int8range(min(block_number), NULL) FROM pending WHERE chain = %(chain)s HAVING count(*) > 0
        UNION ALL
        SELECT int8range(placed_block, block_number, '[]') FROM bets
        WHERE chain = %(chain)s AND placed_block <= block_number
          AND (rounds = 0 OR block_number > placed_block + 1000)
    ) AS each_bet (blocks)
)
SELECT first_block, last_block, data FROM answers
WHERE chain = %(chain)s AND kind = 'search' AND first_block <= least(last_block, %(last)s) AND data IS NOT NULL
  AND substring(subject FOR 20) NOT IN (SELECT address FROM tokens WHERE chain = %(chain)s)
  AND int8range(least(first_block, last_block), last_block, '[]') && (SELECT blocks FROM waits)
ORDER BY last_block DESC

-- name: moves
SELECT * FROM share_moves
WHERE chain = %(chain)s AND block_number = %(block)s AND log_index = ANY(%(log_indexes)s) AND line IS NOT NULL
ORDER BY log_index, line
