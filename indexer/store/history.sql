-- name: page_end
SELECT block_number FROM logs WHERE chain = %s AND block_number >= %s ORDER BY block_number OFFSET %s LIMIT 1

-- name: checkpoints
SELECT is_whole, entries FROM checkpoints
WHERE chain = %(chain)s AND block_number >= coalesce((
    SELECT block_number FROM checkpoints WHERE chain = %(chain)s AND is_whole ORDER BY block_number DESC LIMIT 1
), -1)
ORDER BY block_number

-- name: known_block
-- Not from `blocks`: those are read after their step was checked, and so can belong to the chain that replaced it.
(SELECT block_number, block_hash FROM logs WHERE chain = %(chain)s AND block_number <= %(block)s ORDER BY 1 DESC LIMIT 1)
UNION ALL
(SELECT indexed_block, indexed_hash FROM chains WHERE id = %(chain)s AND indexed_block <= %(block)s AND indexed_hash IS NOT NULL)
UNION ALL
(SELECT final_block, final_hash FROM chains WHERE id = %(chain)s AND final_block <= %(block)s AND final_hash IS NOT NULL)
ORDER BY 1 DESC LIMIT 1

-- name: lower_cursors
UPDATE contracts
SET backfill_from = CASE WHEN backfill_from <= %(block)s THEN backfill_from END,
    audited_block = CASE WHEN audited_block > %(block)s THEN %(block)s ELSE audited_block END
WHERE chain = %(chain)s

-- name: reopen_bets
INSERT INTO pending
SELECT chain, placed_block, placed_log_index, is_ambiguous FROM bets
WHERE chain = %(chain)s AND block_number > %(block)s AND placed_block <= %(block)s

-- name: drop_emptied_totals
WITH split AS (
    DELETE FROM split_totals
    WHERE chain = %(chain)s AND first_block > %(block)s - %(run_blocks)s AND (bets = 0 OR first_block > %(block)s)
)
DELETE FROM totals
WHERE chain = %(chain)s AND first_block > %(block)s - %(run_blocks)s
  AND (verified + mismatched + unverifiable + refunded = 0 OR first_block > %(block)s)

-- name: rewind_ledger
-- An entry for the end of the checkpoint's block was made by the batch after it.
DELETE FROM ledger
WHERE chain = %(chain)s AND block_number >= %(block)s AND (block_number > %(block)s OR log_index = 2147483647)

-- name: census
SELECT 'logs', count(*) FROM logs WHERE chain = %(chain)s AND block_number BETWEEN %(first)s AND %(last_log)s
UNION ALL
SELECT 'pending', count(*) FROM pending WHERE chain = %(chain)s AND block_number <= %(last)s
UNION ALL
SELECT status, count(*) FROM bets WHERE chain = %(chain)s AND block_number BETWEEN %(first)s AND %(last)s GROUP BY status
