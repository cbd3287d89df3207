-- name: start_snapshot
SET TRANSACTION ISOLATION LEVEL REPEATABLE READ READ ONLY;
SET LOCAL jit = off;
SET LOCAL max_parallel_workers_per_gather = 0;
SET LOCAL statement_timeout = %s

-- name: chains
SELECT id, name, chain_id, indexed_block, indexed_time, final_block, final_time, head_block, rules_hash, is_stale,
       is_backfilling, derive_from, advanced_at, finalized_at, error, now(), excuse,
       coalesce(excused_at, advanced_at) AS active_at
FROM cursors
LEFT JOIN LATERAL (
    SELECT duties.name AS excuse, succeeded_at AS excused_at FROM duties
    WHERE chain = cursors.id AND duties.name IN ('resting', 'deriving') AND succeeded_at > advanced_at
    ORDER BY succeeded_at DESC LIMIT 1
) AS latest ON true
ORDER BY name

-- name: contracts
SELECT address, kind, title FROM contracts WHERE chain = %s ORDER BY kind, address

-- name: first_bet_block
SELECT block_number FROM bets
WHERE chain = %(chain)s AND block_time >= %(time)s::bigint AND block_number >= (
    SELECT min(first_block) FROM totals WHERE chain = %(chain)s AND day >= %(time)s::bigint / 86400
)
ORDER BY block_number LIMIT 1
