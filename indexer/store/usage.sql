-- name: add
WITH old AS (
    DELETE FROM usage WHERE (chain, purpose) = (%(chain)s, %(purpose)s) AND hour < now() - interval '2 days'
)
INSERT INTO usage
SELECT %(chain)s, %(purpose)s, date_trunc('hour', now()), * FROM unnest(%(methods)s::text[], %(counts)s::bigint[]) ORDER BY 4
ON CONFLICT ON CONSTRAINT usage_pkey DO UPDATE SET calls = usage.calls + excluded.calls

-- name: last_day
SELECT method, sum(calls) FROM usage
WHERE chain = %s AND purpose <> 'bets' AND hour > now() - interval '1 day' GROUP BY 1 ORDER BY 2 DESC, 1

-- name: calls_per_bet
SELECT round(sum(calls) FILTER (WHERE method = 'calls') / nullif(sum(calls) FILTER (WHERE method = 'bets'), 0), 2)::float8
FROM usage WHERE chain = %s AND purpose = 'bets'

-- name: of_history
SELECT coalesce(sum(calls), 0) FROM usage WHERE chain = %s AND purpose = 'history' AND hour > now() - interval '1 day'
