-- name: add
WITH old AS (
    DELETE FROM usage WHERE (chain, is_lead) = (%(chain)s, %(is_lead)s) AND hour < now() - interval '2 days'
)
INSERT INTO usage
SELECT %(chain)s, %(is_lead)s, date_trunc('hour', now()), * FROM unnest(%(methods)s::text[], %(counts)s::bigint[]) ORDER BY 4
ON CONFLICT ON CONSTRAINT usage_pkey DO UPDATE SET calls = usage.calls + excluded.calls

-- name: last_day
SELECT method, sum(calls) FROM usage WHERE chain = %s AND hour > now() - interval '1 day' GROUP BY 1 ORDER BY 2 DESC, 1
