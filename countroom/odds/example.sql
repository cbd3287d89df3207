-- name: latest
-- `totals` bounds the search, which would otherwise read every other contract's bets.
SELECT latest.* FROM (
    SELECT DISTINCT first_block FROM totals WHERE (chain, contract) = (%(chain)s, %(contract)s) ORDER BY 1 DESC
) AS runs
CROSS JOIN LATERAL (
    SELECT block_number, block_time, placed_block, placed_log_index, currency, div(wagered, rounds) AS stake FROM bets
    WHERE (chain, contract) = (%(chain)s, %(contract)s) AND placed_block IS NOT NULL AND rounds > 0
      AND block_number >= first_block AND block_number < first_block + %(run)s
    ORDER BY block_number DESC LIMIT %(limit)s
) AS latest
LIMIT %(limit)s

-- name: replies
SELECT substring(subject FROM 21), data FROM (
    (SELECT * FROM answers WHERE chain = %(chain)s AND last_block <= %(block)s ORDER BY last_block DESC LIMIT 2000)
    UNION ALL
    (SELECT * FROM answers WHERE chain = %(chain)s AND last_block > %(block)s ORDER BY last_block LIMIT 2000)
) AS near
WHERE kind IN ('call', 'today') AND substring(subject FOR 20) = ANY(%(addresses)s) AND first_block <= %(block)s
  AND data IS NOT NULL
ORDER BY first_block DESC
