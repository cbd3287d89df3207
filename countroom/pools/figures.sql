-- name: pools
SELECT contracts.address, tokens.address, kind, start_block
FROM contracts
JOIN tokens USING (chain)
CROSS JOIN LATERAL (
    SELECT FROM ledger WHERE (chain, pool, currency) = (contracts.chain, contracts.address, tokens.address)
    ORDER BY block_number LIMIT 1
) AS has_entries
WHERE chain = %s
ORDER BY 2, 1

-- name: every_move
SELECT holder, block_number, shares, books
FROM share_moves JOIN ledger USING (chain, pool, currency, block_number, log_index)
WHERE chain = %(chain)s AND pool = %(pool)s AND currency = %(currency)s AND block_number <= %(block)s AND shares <> 0
ORDER BY holder

-- name: shares_moved
SELECT holder, sum(shares) FROM share_moves
WHERE chain = %(chain)s AND pool = %(pool)s AND currency = %(currency)s AND block_number <= %(block)s
GROUP BY holder

-- name: opening_shares
SELECT DISTINCT substring(subject, 21, 20), data FROM answers JOIN contracts USING (chain)
WHERE chain = %(chain)s AND address = %(pool)s AND answers.kind = 'shares' AND last_block = start_block - 1
  AND substring(subject FOR 20) = address AND substring(subject FROM 41) IN ('', %(currency)s) AND data IS NOT NULL

-- name: spread_bets
-- The blocks of some bets, evenly spread from the first to the last within a range.
SELECT DISTINCT block_number, block_time
FROM (
    SELECT min(block_number) AS low, max(block_number) AS high FROM bets
    WHERE chain = %(chain)s AND block_number >= %(first)s AND block_number < %(last)s
) AS ends
CROSS JOIN generate_series(0, %(steps)s::integer) AS step
CROSS JOIN LATERAL (
    SELECT block_number, block_time FROM bets
    WHERE chain = %(chain)s AND block_number >= low + (high - low) * step / %(steps)s
    ORDER BY block_number LIMIT 1
) AS next_bet
