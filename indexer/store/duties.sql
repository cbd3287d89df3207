-- name: note
WITH new AS (
    SELECT %(chain)s::smallint AS chain, %(name)s::text AS name, %(error)s::text AS error,
           (SELECT rules_hash FROM chains WHERE id = %(chain)s) AS rules_hash,
           CASE WHEN %(error)s::text IS NULL THEN now() END AS succeeded_at,
           CASE WHEN %(error)s::text IS NOT NULL THEN now() END AS failed_at
)
INSERT INTO duties AS old (chain, name, rules_hash, succeeded_at, failing_since, failed_at, error)
SELECT chain, name, rules_hash, succeeded_at, failed_at, failed_at, error FROM new
WHERE NOT EXISTS (
    SELECT FROM duties
    WHERE (coalesce(chain, 0), name) = (coalesce(new.chain, 0), new.name) AND CASE
        WHEN new.error IS NULL THEN error IS NULL AND now() - succeeded_at BETWEEN '0' AND '30 seconds'
        ELSE now() - failed_at BETWEEN '0' AND '1 second'
    END
)
ON CONFLICT (coalesce(chain, 0), name) DO UPDATE
SET rules_hash = excluded.rules_hash,
    succeeded_at = coalesce(excluded.succeeded_at, old.succeeded_at),
    failing_since = CASE
        WHEN excluded.error IS NULL OR old.rules_hash <> excluded.rules_hash THEN excluded.failing_since
        ELSE least(old.failing_since, now())
    END,
    failed_at = excluded.failed_at,
    error = excluded.error

-- name: failing
SELECT chain, duties.name, duties.error, succeeded_at, extract(epoch FROM failed_at - failing_since)::float8 AS seconds
FROM duties LEFT JOIN chains ON id = chain
WHERE failing_since IS NOT NULL AND duties.rules_hash IS NOT DISTINCT FROM chains.rules_hash
ORDER BY failing_since, duties.name

-- name: excuse
INSERT INTO duties (chain, name, succeeded_at) VALUES (%s, %s, now())
ON CONFLICT (coalesce(chain, 0), name) DO UPDATE SET succeeded_at = now()

-- name: is_being_written
-- Postgres does not show who holds a row's lock, so any long transaction of ours that is still at work will do.
SELECT EXISTS (
    SELECT FROM pg_stat_activity
    WHERE datname = current_database() AND application_name = 'countroom' AND backend_xid IS NOT NULL
      AND abs(extract(epoch FROM now() - xact_start)) > %(seconds)s AND wait_event_type IS DISTINCT FROM 'Lock'
      AND (state = 'active' OR abs(extract(epoch FROM now() - state_change)) < greatest(%(seconds)s, 30))
) AND (SELECT count(*) FROM segments WHERE chain = %(chain)s AND NOT is_lead) > (
    SELECT count(*) FROM (SELECT FROM segments WHERE chain = %(chain)s AND NOT is_lead FOR NO KEY UPDATE SKIP LOCKED) AS free
)

-- name: wind_back
WITH wound AS (
    UPDATE segments SET advanced_at = least(advanced_at, now()), finalized_at = least(finalized_at, now())
    WHERE (chain, first_block) IN (
        SELECT chain, first_block FROM segments WHERE greatest(advanced_at, finalized_at) > clock_timestamp()
        FOR NO KEY UPDATE SKIP LOCKED
    )
)
UPDATE duties SET succeeded_at = now() WHERE succeeded_at > clock_timestamp()
