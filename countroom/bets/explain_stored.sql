-- name: turned
-- The placements of the bets that took a turn at these logs.
SELECT placed_block, placed_log_index FROM turns
WHERE chain = %(chain)s AND block_number = %(block)s AND log_block = %(block)s AND log_index = ANY(%(log_indexes)s)

-- name: closed_in
SELECT * FROM bets WHERE chain = %(chain)s AND block_number = %(block)s AND tx_hash = %(tx)s

-- name: open_at
SELECT log_index, part FROM pending WHERE (chain, block_number) = (%(chain)s, %(block)s) AND log_index = ANY(%(log_indexes)s)

-- name: closing
-- The second half reads the index `late_bets`.
SELECT block_number, tx_hash FROM bets
WHERE chain = %(chain)s AND block_number BETWEEN %(block)s AND %(block)s::bigint + 1000
  AND placed_block + 0 = %(block)s AND placed_log_index = ANY(%(log_indexes)s)
UNION
SELECT block_number, tx_hash FROM bets
WHERE (chain, placed_block) = (%(chain)s, %(block)s) AND placed_log_index = ANY(%(log_indexes)s)
  AND block_number > placed_block + 1000
ORDER BY 1

-- name: open_during
-- The placements of a game's bets that may have been open at this block.
(
    SELECT block_number, log_index FROM pending JOIN logs USING (chain, block_number, log_index)
    WHERE chain = %(chain)s AND block_number <= %(block)s AND address = %(contract)s
)
UNION (
    SELECT placed_block, placed_log_index FROM bets
    WHERE chain = %(chain)s AND block_number BETWEEN %(block)s AND %(block)s::bigint + 1000
      AND placed_block + 0 <= %(block)s AND contract = %(contract)s
)
UNION (
    SELECT placed_block, placed_log_index FROM bets
    WHERE chain = %(chain)s AND placed_block <= %(block)s AND block_number > placed_block + 1000
      AND block_number + 0 >= %(block)s AND contract = %(contract)s
)

-- name: of_topics
SELECT block_number, log_index FROM (
    SELECT block_number, log_index, address, topics FROM logs
    WHERE chain = %(chain)s AND block_number BETWEEN %(first)s AND %(last)s
    ORDER BY block_number LIMIT %(most)s
) AS following
WHERE address = %(contract)s AND substring(topics, 1, 32) = ANY(%(topics)s)

-- name: findings
SELECT * FROM findings
WHERE tx_hash = ANY(%(transactions)s::bytea[]) AND chain + 0 = %(chain)s
UNION
SELECT * FROM findings WHERE chain = %(chain)s AND block_number = ANY(%(blocks)s::bigint[]) AND tx_hash IS NULL
ORDER BY block_number, log_index, kind
