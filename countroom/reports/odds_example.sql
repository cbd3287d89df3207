-- name: latest_bet
SELECT block_number, placed_block, placed_log_index FROM bets
WHERE chain = %(chain)s AND contract = %(contract)s AND placed_block IS NOT NULL AND block_number >= (
    SELECT max(first_block) FROM totals WHERE (chain, contract) = (%(chain)s, %(contract)s)
) AND block_number < (
    SELECT max(first_block) + %(run_blocks)s FROM totals WHERE (chain, contract) = (%(chain)s, %(contract)s)
)
ORDER BY block_number DESC LIMIT 1

-- name: replies
SELECT data, reply FROM (
    SELECT * FROM calls WHERE chain = %(chain)s AND block_number <= %(block)s ORDER BY block_number DESC LIMIT 2000
) AS recent
WHERE address = ANY(%(addresses)s) AND reply IS NOT NULL
ORDER BY block_number DESC
