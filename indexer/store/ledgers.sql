-- name: last_entry
SELECT block_number, log_index, books FROM ledger
WHERE chain = %(chain)s AND pool = %(pool)s AND currency = %(currency)s AND block_number <= %(block)s
ORDER BY block_number DESC, log_index DESC
LIMIT 1

-- name: bets_after
SELECT wagered, has_due, paid, lp_fee, protocol_fee,
       coalesce(paid_due, paid), coalesce(lp_fee_due, lp_fee), coalesce(protocol_fee_due, protocol_fee),
       coalesce(edge, 0), coalesce(spread, 0)
FROM bets
WHERE chain = %(chain)s AND block_number BETWEEN %(after_block)s AND %(block)s
  AND (block_number > %(after_block)s OR log_index > %(after_index)s) AND pool = %(pool)s AND currency = %(currency)s
ORDER BY block_number, log_index, part

-- name: last_reading
SELECT block_number, assets, supply FROM readings
WHERE chain = %(chain)s AND pool = %(pool)s AND currency = %(currency)s AND block_number <= %(block)s AND assets IS NOT NULL
ORDER BY block_number DESC
LIMIT 1

-- name: last_drop
SELECT block_number, assets FROM drops
WHERE chain = %(chain)s AND pool = %(pool)s AND currency = %(currency)s AND block_number <= %(block)s
ORDER BY block_number DESC
LIMIT 1

-- name: store_reading
INSERT INTO readings AS r VALUES (%s, %s, %s, %s, %s, %s, %s)
ON CONFLICT (chain, pool, block_number, currency) DO UPDATE
SET assets = coalesce(r.assets, excluded.assets), supply = coalesce(r.supply, excluded.supply),
    is_provisional = r.is_provisional AND excluded.is_provisional

-- name: store_block
INSERT INTO blocks AS b VALUES (%s, %s, %s, %s, %s)
ON CONFLICT (chain, block_number) DO UPDATE SET next_time = coalesce(excluded.next_time, b.next_time)

-- name: last_block_before
SELECT block_number, block_hash, block_time, next_time FROM blocks
WHERE chain = %(chain)s AND block_time < %(time)s AND block_number BETWEEN %(first)s AND %(last)s
ORDER BY block_time DESC, block_number DESC
LIMIT 1

-- name: last_header
(SELECT block_number, block_hash, block_time FROM logs WHERE chain = %(chain)s AND block_number <= %(block)s ORDER BY 1 DESC LIMIT 1)
UNION ALL
(SELECT block_number, block_hash, block_time FROM blocks WHERE chain = %(chain)s AND block_number <= %(block)s ORDER BY 1 DESC LIMIT 1)
UNION ALL
SELECT indexed_block, indexed_hash, indexed_time FROM segments WHERE chain = %(chain)s AND indexed_block <= %(block)s AND indexed_hash IS NOT NULL
UNION ALL
SELECT final_block, final_hash, final_time FROM segments WHERE chain = %(chain)s AND final_block <= %(block)s AND final_hash IS NOT NULL
ORDER BY 1 DESC LIMIT 1

-- name: of_pool
chain = %(chain)s AND pool = %(pool)s AND currency = %(currency)s

-- name: assets_after
-- With those of earlier audits' drops, so that an audit which is made again finds the same ones.
SELECT * FROM (
    SELECT block_number, assets FROM readings WHERE assets IS NOT NULL AND
    -- include: of_pool
    UNION ALL
    SELECT ends.* FROM drops, LATERAL (VALUES (earlier_block, earlier_assets), (block_number, assets)) AS ends WHERE
    -- include: of_pool
) AS known
WHERE block_number > %(block)s AND block_number <= %(last)s

-- name: correct_reading
UPDATE readings SET assets = %(assets)s WHERE block_number = %(block)s AND
-- include: of_pool

-- name: readings_between
SELECT block_number, assets, supply FROM readings WHERE block_number BETWEEN %(first)s AND %(last)s AND
-- include: of_pool
ORDER BY 1 DESC

-- name: forget_reading
DELETE FROM readings WHERE block_number = %(block)s AND
-- include: of_pool

-- name: forget_drop
DELETE FROM drops WHERE block_number = %(block)s AND
-- include: of_pool

-- name: drop_provisional
DELETE FROM readings
WHERE is_provisional AND block_number BETWEEN %(first)s AND %(last)s AND block_number NOT IN (%(block)s, %(final)s)
  AND EXISTS (
      SELECT FROM readings WHERE block_number = %(block)s AND
      -- include: of_pool
  ) AND
-- include: of_pool

-- name: store_drop
INSERT INTO drops VALUES (%s, %s, %s, %s, %s, %s, %s, %s, %s) ON CONFLICT DO NOTHING

-- name: drops_after
SELECT block_number, block_hash, block_time, assets, earlier_block, earlier_assets FROM drops
WHERE chain = %(chain)s AND pool = %(pool)s AND currency = %(currency)s AND block_number > %(block)s
ORDER BY block_number

-- name: opening_shares
SELECT data FROM answers JOIN contracts USING (chain)
WHERE chain = %(chain)s AND address = %(pool)s AND answers.kind = 'shares' AND last_block = start_block - 1
  AND subject IN (%(subject)s, %(subject)s || %(currency)s) AND data IS NOT NULL
