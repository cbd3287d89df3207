-- name: counts
SELECT sum(verified) AS verified, sum(mismatched) AS mismatched, sum(unverifiable) AS unverifiable,
       sum(refunded) AS refunded, sum(rounds) AS rounds,
       sum(draw_passed) AS draw_passed, sum(draw_failed) AS draw_failed,
       sum(amounts_passed) AS amounts_passed, sum(amounts_failed) AS amounts_failed,
       sum(cash_passed) AS cash_passed, sum(cash_failed) AS cash_failed,
       (SELECT count(*) FROM pending WHERE chain = %(chain)s) AS pending
FROM totals WHERE chain = %(chain)s

-- name: incidents
-- An incident's findings differ in severity only where a pool became `complete`, and are then counted one by one.
WITH counted AS (SELECT * FROM incidents WHERE chain = ANY(%s) OR chain IS NULL)
SELECT severity, sum(live), sum(findings) FROM (
    SELECT severity, (state IN ('open', 'acknowledged'))::int AS live,
           CASE WHEN detail IS NULL AND kind <> 'pool_balance' THEN count ELSE 0 END AS findings
    FROM counted
    UNION ALL
    SELECT findings.severity, 0, 1 FROM counted JOIN findings ON incident = counted.id WHERE counted.kind = 'pool_balance'
) AS parts
GROUP BY severity
