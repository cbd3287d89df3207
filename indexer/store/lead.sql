-- name: begin
-- Findings are stamped with the version that derived them, so the two cursors' versions must never meet.
INSERT INTO leads (id, first_block, audited_block, version, indexed_block, final_block, rules_hash)
SELECT id, %(first)s, (SELECT min(audited_block) FROM contracts WHERE chain = id AND NOT is_stale),
       version + (1::bigint << 32), %(first)s - 1, %(first)s - 1, rules_hash
FROM chains WHERE id = %(id)s

-- name: take_over_contracts
-- A lead that followed other rules may lack a contract's logs.
UPDATE contracts
SET audited_block = leads.audited_block,
    backfill_from = CASE
        WHEN leads.rules_hash <> chains.rules_hash AND leads.first_block <= leads.indexed_block THEN leads.first_block
    END
FROM leads JOIN chains USING (id)
WHERE id = %(id)s AND chain = id

-- name: take_over
WITH lead AS (DELETE FROM leads WHERE id = %(id)s RETURNING *)
UPDATE chains AS c
SET version = lead.version + 1,
    derive_from = lead.first_block,
    is_stale = lead.rules_hash <> c.rules_hash,
    is_backfilling = lead.is_backfilling,
    advanced_at = now(),
    (indexed_block, indexed_hash, indexed_time) = (
        SELECT lead.indexed_block, lead.indexed_hash, lead.indexed_time WHERE lead.indexed_block > c.indexed_block
        UNION ALL SELECT c.indexed_block, c.indexed_hash, c.indexed_time WHERE lead.indexed_block <= c.indexed_block
    ),
    (final_block, final_hash, final_time) = (
        SELECT lead.final_block, lead.final_hash, lead.final_time
        WHERE c.final_block = c.indexed_block AND lead.final_block > c.final_block
        UNION ALL SELECT c.final_block, c.final_hash, c.final_time
        WHERE c.final_block < c.indexed_block OR lead.final_block <= c.final_block
    )
FROM lead
WHERE c.id = lead.id

-- name: first_unread
SELECT coalesce(backfill_from, indexed_block + 1) FROM contracts JOIN chains ON id = chain WHERE (chain, address) = (%s, %s)

-- name: note_waiting
UPDATE chains SET error = %(words)s, advanced_at = CASE
    WHEN (SELECT indexed_time FROM leads WHERE id = %(id)s) > extract(epoch FROM now()) - %(seconds)s THEN now()
    ELSE advanced_at
END
WHERE id = %(id)s
