-- name: state_columns
version, indexed_block, indexed_hash, indexed_time, final_block, final_hash, final_time, rules_hash, derive_from,
is_stale, is_backfilling

-- name: read_state
SELECT id, (SELECT first_block FROM leads WHERE id = chains.id) AS lead_block,
-- include: state_columns
FROM chains WHERE name = %s

-- name: read_lead
SELECT id, first_block AS lead_block, true AS is_lead,
-- include: state_columns
FROM leads WHERE id = (SELECT id FROM chains WHERE name = %s)

-- name: set_state
-- Deriving again can set derive_from on the row alone, so it is kept unless the write names it.
SET version = version + 1,
    indexed_block = %(indexed_block)s, indexed_hash = %(indexed_hash)s, indexed_time = %(indexed_time)s,
    final_block = %(final_block)s, final_hash = %(final_hash)s, final_time = %(final_time)s,
    rules_hash = %(rules_hash)s, is_stale = %(is_stale)s, is_backfilling = %(is_backfilling)s,
    derive_from = CASE WHEN 'derive_from' = ANY(%(changed)s) THEN %(derive_from)s ELSE derive_from END

-- name: if_unchanged
-- The timeout keeps a writer that freezes inside its transaction from holding up the standby for good.
WHERE id = %(id)s AND version = %(version)s - 1
RETURNING set_config('idle_in_transaction_session_timeout', '15min', true)

-- name: swap
UPDATE chains
-- include: set_state
  , advanced_at = CASE WHEN 'is_backfilling' = ANY(%(changed)s) THEN now() ELSE advanced_at END,
    finalized_at = CASE WHEN 'final_block' = ANY(%(changed)s) THEN now() ELSE finalized_at END,
    writer_seen_at = CASE WHEN writer IS NOT NULL THEN now() END
-- include: if_unchanged

-- name: swap_lead
UPDATE leads
-- include: set_state
-- include: if_unchanged

-- name: take_turn
SELECT set_config('idle_in_transaction_session_timeout', '15min', true) FROM chains WHERE name = %s FOR NO KEY UPDATE

-- name: note_backfilled
UPDATE contracts SET backfill_from = CASE WHEN %(block)s < %(cursor)s THEN %(block)s + 1 END
WHERE chain = %(id)s AND backfill_from <= %(block)s

-- name: rename
UPDATE chains SET name = %(name)s
WHERE NOT EXISTS (SELECT FROM chains WHERE name = %(name)s) AND id = (
    SELECT min(id) FROM chains JOIN contracts ON chain = id WHERE chain_id = %(chain_id)s AND address = ANY(%(addresses)s)
)

-- name: create
INSERT INTO chains (name, chain_id, indexed_block, final_block, rules_hash)
VALUES (%(name)s, %(chain_id)s, %(start)s, %(start)s, %(hash)s)
ON CONFLICT DO NOTHING

-- name: reset_empty
UPDATE chains SET (chain_id, indexed_block, final_block, rules_hash) = (%(chain_id)s, %(start)s, %(start)s, %(hash)s)
WHERE name = %(name)s AND version = 0

-- name: hash_anew
WITH renamed AS (
    UPDATE chains SET rules_hash = %(hash)s WHERE name = %(name)s AND rules_hash = nullif(%(text_hash)s, %(hash)s) RETURNING id
)
UPDATE leads SET rules_hash = %(hash)s WHERE id = (SELECT id FROM renamed) AND rules_hash = %(text_hash)s

-- name: mark_stale
-- A pool may have been added, whose history no audit has seen.
WITH lead AS (UPDATE leads SET audited_block = NULL WHERE id = (SELECT id FROM chains WHERE name = %(name)s))
UPDATE chains SET rules_hash = %(hash)s, is_stale = true, derive_from = 0, version = version + 1 WHERE name = %(name)s

-- name: mark_outdated
WITH lead AS (
    UPDATE leads SET derive_from = 0, version = version + 1
    WHERE id = (SELECT id FROM chains WHERE name = %(name)s AND engine <> %(engine)s)
)
UPDATE chains SET engine = %(engine)s, derive_from = CASE WHEN version > 0 THEN 0 END, version = version + sign(version)
WHERE name = %(name)s AND engine <> %(engine)s

-- name: remove_contracts
WITH removed AS (DELETE FROM contracts WHERE chain = %(id)s AND address <> ALL(%(kept)s) RETURNING *)
INSERT INTO former_contracts
SELECT chain, address, start_block, coalesce(backfill_from - 1, indexed_block) FROM removed JOIN chains ON id = chain

-- name: take_former
-- The first block from this start on whose logs are not stored.
WITH former AS (DELETE FROM former_contracts WHERE (chain, address) = (%s, %s) RETURNING *)
SELECT last_block + 1 FROM former WHERE %s BETWEEN first_block AND last_block

-- name: put_contract
INSERT INTO contracts AS c (chain, address, kind, title, start_block, backfill_from) VALUES (%s, %s, %s, %s, %s, %s)
ON CONFLICT (chain, address) DO UPDATE
SET kind = excluded.kind, title = excluded.title, start_block = excluded.start_block,
    backfill_from = CASE WHEN excluded.start_block < c.start_block THEN excluded.backfill_from ELSE c.backfill_from END,
    audited_block = CASE WHEN excluded.start_block = c.start_block THEN c.audited_block END

-- name: put_coin
INSERT INTO tokens VALUES (%s, %s, %s, 18) ON CONFLICT (chain, address) DO UPDATE SET symbol = excluded.symbol

-- name: hold_lease
-- A lease that was renewed in the future has seen the clock set back, and would otherwise never run out.
WITH taken AS (
    UPDATE chains SET writer = %(writer)s, writer_seen_at = now()
    WHERE name = %(name)s AND (
        writer IS NULL OR writer = %(writer)s OR abs(extract(epoch FROM clock_timestamp() - writer_seen_at)) > %(seconds)s
    )
    RETURNING 1
)
SELECT EXISTS (SELECT FROM taken) FROM chains WHERE name = %(name)s

-- name: note_head
UPDATE chains SET head_block = %(head)s WHERE id = %(id)s AND head_block IS DISTINCT FROM %(head)s
