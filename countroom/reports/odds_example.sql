-- name: latest_bet
SELECT block_number, placed_block, placed_log_index FROM bets
WHERE chain = %(chain)s AND contract = %(contract)s AND placed_block IS NOT NULL AND block_number >= (
    SELECT max(first_block) FROM totals WHERE (chain, contract) = (%(chain)s, %(contract)s)
) AND block_number < (
    SELECT max(first_block) + %(run_blocks)s FROM totals WHERE (chain, contract) = (%(chain)s, %(contract)s)
)
ORDER BY block_number DESC LIMIT 1

-- name: replies
SELECT substring(subject FROM 21), data FROM (
    (SELECT * FROM answers WHERE chain = %(chain)s AND last_block <= %(block)s ORDER BY last_block DESC LIMIT 2000)
    UNION ALL
    (SELECT * FROM answers WHERE chain = %(chain)s AND last_block > %(block)s ORDER BY last_block LIMIT 2000)
) AS near
WHERE kind IN ('call', 'today') AND substring(subject FOR 20) = ANY(%(addresses)s) AND first_block <= %(block)s
  AND data IS NOT NULL
ORDER BY first_block DESC
