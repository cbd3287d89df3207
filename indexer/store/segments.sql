-- name: of_chain
SELECT segments.*, chains.rules_hash AS chains_rules_hash
FROM segments JOIN chains ON id = chain WHERE name = %s ORDER BY first_block

-- name: add
INSERT INTO segments (chain, first_block, skipped_from, is_lead, indexed_block, final_block, rules_hash, engine, derive_from)
SELECT id, %(first)s, %(skipped_from)s, %(is_lead)s, %(first)s - 1, %(first)s - 1, rules_hash, %(engine)s, %(derive_from)s
FROM chains WHERE id = %(chain)s

-- name: swap
-- A row that is locked is about to change, and its holder may take minutes, so this does not wait for it.
-- The timeout keeps a writer that freezes inside its transaction from holding up the standby for good.
UPDATE segments
SET version = %(version)s, skipped_from = %(skipped_from)s, is_lead = %(is_lead)s, is_closed = %(is_closed)s,
    indexed_block = %(indexed_block)s, indexed_hash = %(indexed_hash)s, indexed_time = %(indexed_time)s,
    final_block = %(final_block)s, final_hash = %(final_hash)s, final_time = %(final_time)s,
    rules_hash = %(rules_hash)s, engine = %(engine)s, derive_from = %(derive_from)s, is_backfilling = %(is_backfilling)s,
    logs_read = %(logs_read)s::jsonb, audited = %(audited)s::jsonb,
    advanced_at = CASE WHEN 'is_backfilling' = ANY(%(changed)s) THEN now() ELSE advanced_at END,
    finalized_at = CASE WHEN 'final_block' = ANY(%(changed)s) THEN now() ELSE finalized_at END
WHERE (chain, first_block) IN (
    SELECT chain, first_block FROM segments
    WHERE (chain, first_block, version) = (%(chain)s, %(first_block)s, %(old_version)s) FOR NO KEY UPDATE SKIP LOCKED
)
RETURNING set_config('idle_in_transaction_session_timeout', '15min', true)

-- name: take_turn
SELECT set_config('idle_in_transaction_session_timeout', '15min', true) FROM segments
WHERE chain = (SELECT id FROM chains WHERE name = %s) AND (%s OR NOT is_lead) ORDER BY first_block FOR NO KEY UPDATE

-- name: remove
DELETE FROM segments WHERE (chain, first_block) = (%s, %s)

-- name: note_waiting
WITH noted AS (UPDATE chains SET error = %(words)s WHERE id = %(chain)s)
UPDATE segments SET advanced_at = now()
WHERE (chain, first_block) = (%(chain)s, %(first)s) AND EXISTS (
    SELECT FROM segments WHERE chain = %(chain)s AND is_lead AND indexed_time > extract(epoch FROM now()) - %(seconds)s
)
