-- name: last_change_before
-- Times rise with blocks, so only the entries up to the next day's end need a look.
SELECT greatest(-1, (
    SELECT block_number FROM ledger
    WHERE chain = %(chain)s AND pool = %(pool)s AND currency = %(currency)s AND block_time < %(time)s::bigint
      AND block_number <= least(%(next_bet)s, (
          SELECT block_number FROM blocks WHERE chain = %(chain)s AND block_time >= %(time)s::bigint
          ORDER BY block_time LIMIT 1
      ))
    ORDER BY block_number DESC LIMIT 1
), (
    SELECT max(block_number) FROM bets WHERE chain = %(chain)s AND block_number < %(next_bet)s
))

-- name: shares_before
SELECT sum(shares) FROM share_moves
WHERE chain = %(chain)s AND pool = %(pool)s AND currency = %(currency)s AND holder = %(holder)s AND block_number < %(first)s

-- name: moves
-- The books come as text, which is half the size of bytea's hexadecimal.
SELECT block_number, shares, line, value, CASE WHEN shares <> 0 THEN (
    SELECT convert_from(books, 'SQL_ASCII') FROM ledger
    WHERE (chain, pool, currency, block_number, log_index) = (m.chain, m.pool, %(currency)s, m.block_number, m.log_index)
) END
FROM share_moves AS m
WHERE chain = %(chain)s AND pool = %(pool)s AND currency = %(currency)s AND holder = %(holder)s AND block_number BETWEEN %(first)s AND %(last)s
ORDER BY block_number, log_index

-- name: day_ends
SELECT b.block_number, block_hash, b.block_time, next_time, (
    SELECT books FROM ledger
    WHERE (chain, pool, currency, block_number, log_index) = (b.chain, %(pool)s, %(currency)s, b.block_number, 2147483647)
), assets, supply
FROM blocks AS b
LEFT JOIN LATERAL (
    SELECT assets, supply FROM readings
    WHERE (chain, pool, block_number, currency) = (b.chain, %(pool)s, b.block_number, %(currency)s) LIMIT 1
) AS reading ON true
WHERE b.chain = %(chain)s AND b.block_number >= %(first)s AND b.block_number < %(last)s AND next_time IS NOT NULL
ORDER BY b.block_number
