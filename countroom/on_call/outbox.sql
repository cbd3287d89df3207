-- name: enrol
-- A new receiver hears of live incidents. It is spared those that others have already heard the end of, and
-- those about receivers, one of which it probably replaces.
WITH enrolled AS (INSERT INTO receivers VALUES (%(receiver)s) ON CONFLICT DO NOTHING RETURNING id)
INSERT INTO deliveries (receiver, message, outcome)
SELECT enrolled.id, outbox.id, 'skipped'
FROM enrolled, outbox JOIN incidents ON incidents.id = incident
WHERE state IN ('resolved', 'retracted') OR type = 'updated' AND audience IS NULL OR incidents.receiver IS NOT NULL

-- name: waiting
-- What a backfill finds waits for its end, to arrive as one summary, but not for long and not if it has stalled.
-- What its lead finds at the head does not wait.
-- A receiver could hear of its own failure only when that is over.
-- An incident that has lost its findings says nothing until it has them back, or is retracted.
SELECT DISTINCT ON (incident) outbox.*, dedup_key, severity
FROM outbox
JOIN incidents ON incidents.id = incident
LEFT JOIN cursors ON cursors.id = incidents.chain
WHERE coalesce((%(severities)s::text[])[1] = ANY(audience), severity = ANY(%(severities)s))
  AND incidents.receiver IS DISTINCT FROM %(receiver)s
  AND (count > 0 OR state IN ('resolved', 'retracted'))
  AND NOT EXISTS (SELECT FROM deliveries WHERE receiver = %(receiver)s AND message = outbox.id)
  AND NOT (
      is_backfilling AND detail IS NULL AND told_at IS NULL
      AND now() - opened_at BETWEEN '-1 second' AND '5 minutes' AND advanced_at > now() - interval '15 seconds'
      AND NOT EXISTS (
          SELECT FROM segments JOIN findings ON findings.incident = incidents.id AND block_number >= segments.first_block
          WHERE segments.chain = cursors.id AND is_lead
      )
  )
ORDER BY incident, outbox.id

-- name: write
WITH told AS (
    UPDATE incidents SET told_count = %(count)s, told_at = now()
    WHERE id = (SELECT incident FROM outbox WHERE id = %(id)s AND body IS NULL)
)
UPDATE outbox SET body = coalesce(body, %(body)s) WHERE id = %(id)s RETURNING body

-- name: lock
-- The timeout takes the lock from a daemon that freezes, or whose host vanishes, while it is sending.
SELECT pg_advisory_xact_lock(hashtextextended('countroom ' || %(receiver)s, 0)),
       set_config('idle_in_transaction_session_timeout', '60s', true)

-- name: is_waiting
SELECT true FROM outbox
WHERE id = %(message)s AND NOT EXISTS (SELECT FROM deliveries WHERE receiver = %(receiver)s AND message = outbox.id)

-- name: done
INSERT INTO deliveries (receiver, message, outcome) VALUES (%(receiver)s, %(message)s, 'delivered')

-- name: queue_updates
-- Waiting for an incident that a writer holds could deadlock with it, or look like a lost database.
WITH due AS (
    SELECT id FROM incidents
    WHERE state = 'open' AND count <> told_count AND count > 0
      AND (
          told_at < now() - (ARRAY['10s', '1min', '5min', '30min', '2h', '6h']::interval[])[least(updates + 1, 6)]
          OR told_at > clock_timestamp()  -- The clock has been set back.
      )
      AND NOT EXISTS (SELECT FROM outbox WHERE incident = incidents.id AND body IS NULL)
    FOR NO KEY UPDATE SKIP LOCKED
), marked AS (
    UPDATE incidents SET updates = updates + 1, told_count = count, told_at = now() WHERE id IN (SELECT id FROM due)
)
INSERT INTO outbox (incident, type) SELECT id, 'updated' FROM due

-- name: prune
-- `waiting` reads the whole outbox, so it must stay small. A live incident's opening is kept, for new receivers.
DELETE FROM outbox WHERE id IN (
    SELECT outbox.id FROM outbox JOIN incidents ON incidents.id = incident
    WHERE queued_at < now() - interval '30 days' AND (type = 'updated' OR closed_at < now() - interval '30 days')
    FOR UPDATE OF outbox SKIP LOCKED
)
