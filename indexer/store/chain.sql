-- name: rename
UPDATE chains SET name = %(name)s
WHERE NOT EXISTS (SELECT FROM chains WHERE name = %(name)s) AND id = (
    SELECT min(id) FROM chains JOIN contracts ON chain = id WHERE chain_id = %(chain_id)s AND address = ANY(%(addresses)s)
)

-- name: create
WITH created AS (
    INSERT INTO chains (name, chain_id, rules_hash) VALUES (%(name)s, %(chain_id)s, %(hash)s) ON CONFLICT DO NOTHING RETURNING id
)
INSERT INTO segments (chain, first_block, indexed_block, final_block, rules_hash, engine)
SELECT id, 0, %(start)s, %(start)s, %(hash)s, %(engine)s FROM created

-- name: reset_empty
WITH reset AS (
    UPDATE segments SET (indexed_block, final_block, rules_hash, engine) = (%(start)s, %(start)s, %(hash)s, %(engine)s)
    WHERE chain = (SELECT id FROM chains WHERE name = %(name)s) AND first_block = 0 AND version = 0
    RETURNING chain
)
UPDATE chains SET (chain_id, rules_hash) = (%(chain_id)s, %(hash)s) WHERE id = (SELECT chain FROM reset)

-- name: hash_anew
WITH renamed AS (
    UPDATE chains SET rules_hash = %(hash)s WHERE name = %(name)s AND rules_hash = nullif(%(text_hash)s, %(hash)s) RETURNING id
)
UPDATE segments SET rules_hash = %(hash)s WHERE chain = (SELECT id FROM renamed) AND rules_hash = %(text_hash)s

-- name: put_contract
-- A row that is as it should be is left unlocked, since a transaction that derives may hold it for minutes.
INSERT INTO contracts (chain, address, kind, title, start_block)
SELECT %(chain)s, %(address)s, %(kind)s, %(title)s, %(start)s
EXCEPT SELECT chain, address, kind, title, start_block FROM contracts
ON CONFLICT (chain, address) DO UPDATE SET kind = excluded.kind, title = excluded.title, start_block = excluded.start_block

-- name: put_coin
INSERT INTO tokens VALUES (%s, %s, %s, 18) ON CONFLICT (chain, address) DO UPDATE SET symbol = excluded.symbol

-- name: is_lease_fresh
-- A lease that was renewed in the future has seen the clock set back, and would otherwise never run out.
(writer IS NOT NULL AND abs(extract(epoch FROM clock_timestamp() - writer_seen_at)) <= %(seconds)s)

-- name: hold_lease
WITH taken AS (
    UPDATE chains SET writer = %(writer)s, writer_seen_at = now()
    WHERE name = %(name)s AND (writer = %(writer)s OR NOT
    -- include: is_lease_fresh
    )
    RETURNING 1
)
SELECT EXISTS (SELECT FROM taken) FROM chains WHERE name = %(name)s

-- name: has_daemon
SELECT
-- include: is_lease_fresh
FROM chains WHERE id = %(chain)s

-- name: renew_lease
UPDATE chains SET writer_seen_at = now() WHERE id = %s AND writer IS NOT NULL

-- name: note_head
UPDATE chains SET head_block = %(head)s WHERE id = %(id)s AND head_block IS DISTINCT FROM %(head)s
