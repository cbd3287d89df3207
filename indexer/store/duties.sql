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
