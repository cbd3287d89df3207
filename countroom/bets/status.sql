-- name: counts
SELECT sum(verified) AS verified, sum(partial) AS partial, sum(mismatched) AS mismatched,
       sum(unverifiable) AS unverifiable, sum(refunded) AS refunded, sum(rounds) AS rounds,
       sum(verified) FILTER (WHERE lack = '') AS all_three,
       sum(draw_passed) AS draw_passed, sum(draw_failed) AS draw_failed,
       sum(amounts_passed) AS amounts_passed, sum(amounts_failed) AS amounts_failed,
       sum(cash_passed) AS cash_passed, sum(cash_failed) AS cash_failed,
       (SELECT count(*) FROM pending WHERE chain = %(chain)s) AS pending
FROM totals WHERE chain = %(chain)s

-- name: lacks
SELECT lack, contract, sum(verified + partial + unverifiable)::bigint AS bets FROM totals WHERE chain = %s AND lack <> ''
GROUP BY 1, 2 HAVING sum(verified + partial + unverifiable) > 0 ORDER BY 3 DESC, 1, 2

-- name: unchecked_paid
SELECT nullif(currency, '') AS currency, sum(unchecked_paid) AS amount FROM totals WHERE chain = %s
GROUP BY totals.currency HAVING sum(unchecked_paid) <> 0 ORDER BY 1

-- name: incidents
-- Only an incident of `pool_balance` has findings that differ in severity, and so these are counted one by one.
WITH counted AS (SELECT * FROM incidents WHERE chain = ANY(%s) OR chain IS NULL)
SELECT severity, sum(live), sum(findings) FROM (
    SELECT severity, (state IN ('open', 'acknowledged'))::int AS live,
           CASE WHEN detail IS NULL AND kind <> 'pool_balance' THEN count ELSE 0 END AS findings
    FROM counted
    UNION ALL
    SELECT findings.severity, 0, 1 FROM counted JOIN findings ON incident = counted.id WHERE counted.kind = 'pool_balance'
) AS parts
GROUP BY severity
