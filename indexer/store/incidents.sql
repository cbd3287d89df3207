-- name: new_groups
-- Of the severities, 'critical' sorts first.
SELECT contract, kind, min(severity) FROM findings
WHERE incident IS NULL AND chain = %s
GROUP BY contract, kind
ORDER BY min(block_number), kind

-- name: live
SELECT id FROM incidents
WHERE (chain, coalesce(contract, ''), kind) = (%s, %s, %s) AND state IN ('open', 'acknowledged')
FOR NO KEY UPDATE

-- name: live_of
SELECT id, chain, contract, receiver, kind FROM incidents WHERE state IN ('open', 'acknowledged') AND kind = ANY(%s)

-- name: graver
-- Deriving again can change a finding's severity and leave it in its incident.
SELECT id FROM incidents
WHERE chain = %(chain)s AND state IN ('open', 'acknowledged') AND severity <> 'critical' AND EXISTS (
    SELECT FROM findings WHERE incident = incidents.id AND block_number >= %(first)s AND severity = 'critical'
)

-- name: restate
UPDATE incidents SET detail = %(detail)s, count = greatest(count, %(count)s) WHERE id = %(id)s

-- name: open
INSERT INTO incidents (chain, contract, kind, severity, count, detail, receiver) VALUES (%s, %s, %s, %s, %s, %s, %s)
ON CONFLICT DO NOTHING
RETURNING id

-- name: attach
WITH attached AS (
    UPDATE findings SET incident = %(incident)s
    WHERE incident IS NULL AND (chain, contract, kind) = (%(chain)s, %(contract)s, %(kind)s)
    RETURNING 1
)
UPDATE incidents SET count = count + (SELECT count(*) FROM attached) WHERE id = %(incident)s

-- name: uncount_gone
UPDATE incidents SET count = incidents.count - fewer.count
FROM (SELECT incident, count(*) FROM gone GROUP BY incident) AS fewer
WHERE id = fewer.incident
RETURNING id, incidents.count

-- name: underived
WITH gone AS (
    DELETE FROM findings
    WHERE chain = %(chain)s AND block_number BETWEEN %(first)s AND %(last)s AND kind <> 'stuck' AND derived_in <> %(version)s
    RETURNING *
), forgotten AS (
    DELETE FROM withdrawn_findings WHERE chain = %(chain)s AND withdrawn_at < now() - interval '1 day'
), remembered AS (
    INSERT INTO withdrawn_findings (chain, incident, tx_hash, block_number)
    SELECT chain, incident, tx_hash, block_number FROM gone WHERE incident IS NOT NULL
)
-- include: uncount_gone

-- name: emptied
SELECT id, count FROM incidents
WHERE chain = %(chain)s AND count = 0 AND state <> 'retracted' AND kind <> 'stuck'
  AND NOT (kind = 'pool_balance' AND contract = ANY(%(unaudited)s))
FOR NO KEY UPDATE

-- name: emptied_of_kind
SELECT id, count FROM incidents
WHERE (chain, contract, kind) = (%(chain)s, %(contract)s, %(kind)s) AND count = 0 AND state IN ('open', 'acknowledged')
FOR NO KEY UPDATE

-- name: is_new
f.incident IS NULL AND (f.chain, f.contract, f.kind) = (%(chain)s, %(contract)s, %(kind)s)

-- name: has_new
SELECT true FROM findings AS f WHERE
-- include: is_new
LIMIT 1

-- name: is_back
-- A finding is the same by its transaction or, if it has none, by its block.
w.withdrawn_at > now() - interval '1 day'
AND coalesce(w.tx_hash, int8send(w.block_number)) = coalesce(f.tx_hash, int8send(f.block_number)) AND
-- include: is_new

-- name: former_incidents
SELECT id, state, coalesce(
    (SELECT note ->> 'state' FROM jsonb_array_elements(notes) WITH ORDINALITY AS each (note, number)
     WHERE note ->> 'state' <> 'retracted' ORDER BY number DESC LIMIT 1),
    'open'
)
FROM incidents
WHERE (chain, contract, kind) = (%(chain)s, %(contract)s, %(kind)s) AND id IN (
    SELECT w.incident FROM withdrawn_findings AS w, findings AS f WHERE w.chain = %(chain)s AND
    -- include: is_back
)
ORDER BY id DESC

-- name: take_back
WITH attached AS (
    UPDATE findings AS f SET incident = %(incident)s FROM withdrawn_findings AS w WHERE w.incident = %(incident)s AND
    -- include: is_back
    RETURNING 1
)
UPDATE incidents SET count = count + (SELECT count(*) FROM attached) WHERE id = %(incident)s

-- name: unsay_retraction
DELETE FROM outbox WHERE incident = %s AND type = 'retracted' AND body IS NULL

-- name: never_placed
WITH gone AS (
    DELETE FROM findings AS f
    WHERE chain = %(chain)s AND kind = 'stuck'
      AND NOT EXISTS (SELECT FROM logs WHERE (chain, block_number, log_index) = (f.chain, f.block_number, f.log_index))
    RETURNING incident
)
-- include: uncount_gone

-- name: no_longer_stuck
WITH gone AS (
    DELETE FROM findings AS f
    WHERE chain = %(chain)s AND kind = 'stuck'
      AND (
          NOT EXISTS (SELECT FROM pending WHERE (chain, block_number, log_index) = (f.chain, f.block_number, f.log_index))
          OR EXISTS (
              SELECT FROM turns
              WHERE (chain, placed_block, placed_log_index) = (f.chain, f.block_number, f.log_index) AND is_outcome
          )
      )
    RETURNING incident
)
-- include: uncount_gone

-- name: set_state
-- A request that is sent again changes nothing.
UPDATE incidents
SET state = %(state)s,
    closed_at = CASE WHEN %(state)s IN ('resolved', 'retracted') THEN coalesce(closed_at, now()) END,
    notes = notes || jsonb_build_object(
        'state', %(state)s::text, 'note', %(note)s::text,
        'time', to_char(now() AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS"Z"')
    )
WHERE id = %(id)s
  AND (state <> %(state)s OR %(note)s::text IS NOT NULL AND %(note)s IS DISTINCT FROM notes -> -1 ->> 'note')
