-- name: counts
SELECT sum(verified) AS verified, sum(mismatched) AS mismatched, sum(unverifiable) AS unverifiable,
       sum(refunded) AS refunded, sum(rounds) AS rounds,
       sum(draw_passed) AS draw_passed, sum(draw_failed) AS draw_failed,
       sum(amounts_passed) AS amounts_passed, sum(amounts_failed) AS amounts_failed,
       sum(cash_passed) AS cash_passed, sum(cash_failed) AS cash_failed,
       (SELECT count(*) FROM pending WHERE chain = %(chain)s) AS pending
FROM totals WHERE chain = %(chain)s

-- name: incidents
SELECT severity, count(*) FILTER (WHERE state IN ('open', 'acknowledged')), sum(count) FILTER (WHERE detail IS NULL)
FROM incidents WHERE chain = ANY(%s) GROUP BY severity
