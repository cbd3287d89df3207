-- name: own_moves
FROM share_moves AS m
WHERE chain = %(chain)s AND pool = %(pool)s AND currency = %(currency)s AND holder = %(holder)s
  AND block_number BETWEEN %(first)s AND %(last)s

-- name: flows
SELECT block_number, line, value
-- include: own_moves
AND line = ANY(%(lines)s)
ORDER BY block_number, log_index

-- name: movements
-- A bankroll's ledger has one entry a block, which need not be at the move's own log.
SELECT block_number, (
    SELECT max(block_time) FROM ledger WHERE (chain, pool, currency, block_number) = (m.chain, m.pool, m.currency, m.block_number)
), line, value, (
    SELECT tx_hash FROM logs WHERE (chain, block_number, log_index) = (m.chain, m.block_number, m.log_index)
)
-- include: own_moves
AND line = ANY(%(lines)s) AND value <> 0
ORDER BY block_number, log_index

-- name: share_changes
SELECT block_number, shares
-- include: own_moves
ORDER BY block_number, log_index

-- name: shortfalls
-- An LP who gained by early moves or by a false price bears no part of that loss, so the last column is what they held.
SELECT block_number, (losses ->> 'pool')::numeric, books, CASE WHEN mover.gained THEN player END,
       (SELECT coalesce(sum(shares), 0) FROM share_moves AS m
        WHERE (m.chain, m.pool) = (f.chain, f.contract) AND m.holder IN (f.player, f.player || f.currency)
          AND m.block_number <= f.block_number AND mover.gained)
FROM findings AS f
CROSS JOIN LATERAL (SELECT kind = 'share_price' OR (kind = 'timing' AND severity = 'warning') AS gained) AS mover
CROSS JOIN LATERAL (
    SELECT books FROM ledger
    WHERE (chain, pool, currency) = (f.chain, %(pool)s, f.currency) AND block_number <= f.block_number
    ORDER BY block_number DESC, log_index DESC LIMIT 1
) AS entry
WHERE chain = %(chain)s AND block_number BETWEEN %(first)s AND %(last)s
  AND kind = %(kind)s AND currency = %(currency)s AND losses ->> 'pool' IS NOT NULL
  AND (contract = %(pool)s OR EXISTS (
      SELECT FROM bets AS b
      WHERE (b.chain, b.block_number, b.log_index, b.pool) = (f.chain, f.block_number, f.log_index, %(pool)s)
  ))
ORDER BY block_number DESC

-- name: own_losses
SELECT block_number, -(losses ->> 'holder')::numeric FROM findings
WHERE chain = %(chain)s AND block_number BETWEEN %(first)s AND %(last)s
  AND (kind, contract, currency, player) = (%(kind)s, %(pool)s, %(currency)s, %(holder)s)
  AND losses ->> 'holder' IS NOT NULL
  AND incident IN (SELECT id FROM incidents WHERE (chain, contract, kind) = (%(chain)s, %(pool)s, %(kind)s))

-- name: pool_losses
SELECT block_number, (losses ->> 'pool')::numeric FROM findings
WHERE chain = %(chain)s AND block_number BETWEEN %(first)s AND %(last)s
  AND kind = 'pool_balance' AND (contract, currency) = (%(pool)s, %(currency)s) AND losses ->> 'pool' IS NOT NULL
  AND incident IN (SELECT id FROM incidents WHERE (chain, contract, kind) = (%(chain)s, %(pool)s, 'pool_balance'))

-- name: first_times
-- Where a block's own time is not stored, that of the next stored block stands in.
SELECT least(
    (SELECT next_time FROM blocks WHERE chain = %(chain)s AND block_number = opening - 1),
    (SELECT block_time FROM blocks WHERE chain = %(chain)s AND block_number >= opening ORDER BY block_number LIMIT 1),
    (SELECT block_time FROM logs WHERE chain = %(chain)s AND block_number >= opening ORDER BY block_number LIMIT 1)
)
FROM unnest(%(blocks)s::bigint[]) WITH ORDINALITY AS given (opening, place)
ORDER BY place
