-- name: log_columns
block_number, log_index, block_hash, block_time, tx_hash, address, topics, data, is_compressed

-- name: logs_between
SELECT
-- include: log_columns
FROM logs WHERE chain = %s AND block_number BETWEEN %s AND %s ORDER BY block_number, log_index

-- name: transactions_at
SELECT
-- include: log_columns
FROM logs
WHERE chain = %(chain)s AND block_number = ANY(%(blocks)s::bigint[]) AND tx_hash IN (
    SELECT tx_hash FROM logs
    WHERE chain = %(chain)s
      AND (block_number, log_index) IN (SELECT * FROM unnest(%(blocks)s::bigint[], %(indexes)s::integer[]))
)
ORDER BY block_number, log_index

-- name: turns
-- A group's first bet is among the turns of its other bets, and has all of the group's logs among its own.
WITH RECURSIVE tied (block_number, log_index) AS (
    SELECT * FROM unnest(%(blocks)s::bigint[], %(indexes)s::integer[])
    UNION
    SELECT log_block, turns.log_index FROM tied
    JOIN turns ON (chain, placed_block, placed_log_index) = (%(chain)s, tied.block_number, tied.log_index)
)
SELECT * FROM tied

-- name: left_open
SELECT block_number, log_index FROM pending JOIN logs USING (chain, block_number, log_index)
WHERE chain = %s AND block_number < %s AND address = ANY(%s)

-- name: last_blocks_with_logs
SELECT DISTINCT block_number FROM logs WHERE chain = %s AND block_number BETWEEN %s AND %s ORDER BY 1 DESC LIMIT %s

-- name: drop_logs
DELETE FROM logs WHERE chain = %s AND (block_number, log_index) IN (SELECT * FROM unnest(%s::bigint[], %s::integer[]))

-- name: drop_blocks
WITH
    logs_gone AS (DELETE FROM logs WHERE chain = %(chain)s AND block_number BETWEEN %(block)s + 1 AND %(last)s),
    blocks_gone AS (DELETE FROM blocks WHERE chain = %(chain)s AND block_number BETWEEN %(block)s + 1 AND %(last)s),
    answers_gone AS (
        DELETE FROM answers WHERE chain = %(chain)s AND last_block > %(block)s AND first_block BETWEEN %(block)s + 1 AND %(last)s
    ),
    answers_cut AS (
        UPDATE answers SET last_block = %(block)s WHERE chain = %(chain)s AND last_block > %(block)s AND first_block <= %(block)s
    ),
    readings_gone AS (DELETE FROM readings WHERE chain = %(chain)s AND block_number BETWEEN %(block)s + 1 AND %(last)s),
    drops_gone AS (DELETE FROM drops WHERE chain = %(chain)s AND block_number BETWEEN %(block)s + 1 AND %(last)s)
UPDATE blocks SET next_time = NULL WHERE (chain, block_number) = (%(chain)s, %(block)s)

-- name: drop_derived
WITH
    pending_gone AS (DELETE FROM pending WHERE chain = %(chain)s AND block_number BETWEEN %(block)s + 1 AND %(last)s),
    turns_gone AS (DELETE FROM turns WHERE chain = %(chain)s AND block_number BETWEEN %(block)s + 1 AND %(last)s),
    changes_gone AS (DELETE FROM changes WHERE chain = %(chain)s AND noticed_block BETWEEN %(block)s + 1 AND %(last)s),
    draws_gone AS (DELETE FROM unused_draws WHERE chain = %(chain)s AND block_number BETWEEN %(block)s + 1 AND %(last)s),
    debts_gone AS (DELETE FROM debts WHERE chain = %(chain)s AND block_number BETWEEN %(block)s + 1 AND %(last)s),
    rule_logs_gone AS (DELETE FROM rule_logs WHERE chain = %(chain)s AND block_number BETWEEN %(block)s + 1 AND %(last)s),
    checkpoints_gone AS (DELETE FROM checkpoints WHERE chain = %(chain)s AND block_number BETWEEN %(block)s + 1 AND %(last)s),
    tallies_gone AS (DELETE FROM tallies WHERE chain = %(chain)s AND block_number BETWEEN %(block)s + 1 AND %(last)s)
DELETE FROM bets WHERE chain = %(chain)s AND block_number BETWEEN %(block)s + 1 AND %(last)s

-- name: page_end
SELECT block_number FROM logs WHERE chain = %s AND block_number >= %s ORDER BY block_number OFFSET %s LIMIT 1

-- name: checkpoint
SELECT coalesce(max(block_number), %(first)s - 1) FROM checkpoints
WHERE chain = %(chain)s AND block_number >= %(first)s AND block_number < %(before)s

-- name: checkpoints
SELECT is_whole, entries FROM checkpoints
WHERE chain = %(chain)s AND block_number <= %(last)s AND block_number >= coalesce((
    SELECT block_number FROM checkpoints
    WHERE chain = %(chain)s AND is_whole AND block_number BETWEEN %(first)s AND %(last)s
    ORDER BY block_number DESC LIMIT 1
), %(first)s)
ORDER BY block_number

-- name: known_block
-- Not from `blocks`: those are read after their step was checked, and so can belong to the chain that replaced it.
SELECT block_number, block_hash FROM logs WHERE chain = %s AND block_number BETWEEN %s AND %s ORDER BY 1 DESC LIMIT 1

-- name: slowest_settlement
SELECT coalesce(max(block_number - placed_block), 0)
FROM (SELECT * FROM bets WHERE chain = %s ORDER BY block_number DESC LIMIT 1000) AS recent
WHERE contract = %s AND status <> 'refunded'

-- name: own_logs
SELECT
-- include: log_columns
FROM logs WHERE chain = %s AND block_number BETWEEN %s AND %s AND log_index >= %s

-- name: disputed_blocks
SELECT DISTINCT block_number FROM findings
WHERE chain = %s AND block_number BETWEEN %s AND %s AND kind IN ('transfer', 'draw', 'refund')

-- name: reopen_bets
INSERT INTO pending
SELECT chain, placed_block, placed_log_index, placed_part FROM bets
WHERE chain = %(chain)s AND block_number BETWEEN %(block)s + 1 AND %(last)s AND placed_block <= %(block)s

-- name: drop_totals
WITH split AS (DELETE FROM split_totals WHERE chain = %(chain)s)
DELETE FROM totals WHERE chain = %(chain)s

-- name: rewound
-- An entry or a move at the end of a batch's last block was made by the batch after it.
chain = %(chain)s AND block_number BETWEEN %(block)s AND %(last)s
AND CASE WHEN log_index = 2147483647 THEN block_number < %(last)s ELSE block_number > %(block)s END

-- name: rewind_ledger
WITH moves AS (
    DELETE FROM share_moves WHERE
    -- include: rewound
)
DELETE FROM ledger WHERE
-- include: rewound

-- name: census
SELECT 'logs', count(*) FROM logs WHERE chain = %(chain)s AND block_number BETWEEN %(first)s AND %(last_log)s
UNION ALL
SELECT 'pending', count(*) FROM pending WHERE chain = %(chain)s AND block_number <= %(last)s
UNION ALL
SELECT status, count(*) FROM bets WHERE chain = %(chain)s AND block_number BETWEEN %(first)s AND %(last)s GROUP BY status
