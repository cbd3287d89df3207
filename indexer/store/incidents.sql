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
    SELECT FROM findings WHERE incident = incidents.id AND block_number > %(block)s AND severity = 'critical'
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
    WHERE chain = %(chain)s AND block_number > %(block)s AND kind <> 'stuck' AND derived_in <> %(version)s
    RETURNING incident
)
-- include: uncount_gone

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
