-- name: first_entry_from
SELECT block_number FROM ledger
WHERE chain = %(chain)s AND pool = %(pool)s AND currency = %(currency)s AND block_time >= %(time)s::bigint
  AND block_number >= coalesce((
      SELECT block_number FROM blocks WHERE chain = %(chain)s AND block_time < %(time)s::bigint ORDER BY block_time DESC LIMIT 1
  ), 0)
ORDER BY block_number LIMIT 1

-- name: shares_before
SELECT sum(shares) FROM share_moves
WHERE chain = %(chain)s AND pool = %(pool)s AND holder = %(holder)s AND block_number < %(first)s

-- name: moves
SELECT block_number, shares, line, value, (
    SELECT books FROM ledger
    WHERE (chain, pool, currency, block_number, log_index) = (m.chain, m.pool, %(currency)s, m.block_number, m.log_index)
)
FROM share_moves AS m
WHERE chain = %(chain)s AND pool = %(pool)s AND holder = %(holder)s AND block_number BETWEEN %(first)s AND %(last)s
ORDER BY block_number, log_index

-- name: day_ends
SELECT block_number, block_hash, block_time, next_time FROM blocks
WHERE chain = %(chain)s AND block_number >= %(first)s AND block_number < %(last)s AND next_time IS NOT NULL
ORDER BY block_number

-- name: latest_time
SELECT max(block_time) FROM (
    (SELECT block_time FROM logs WHERE chain = %(chain)s AND block_number <= %(last)s ORDER BY block_number DESC LIMIT 1)
    UNION ALL
    (SELECT block_time FROM blocks WHERE chain = %(chain)s AND block_number <= %(last)s ORDER BY block_number DESC LIMIT 1)
    UNION ALL
    SELECT indexed_time FROM chains WHERE id = %(chain)s AND indexed_block <= %(last)s
    UNION ALL
    SELECT final_time FROM chains WHERE id = %(chain)s AND final_block <= %(last)s
) AS known
