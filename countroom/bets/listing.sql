-- name: player_totals
SELECT chain, currency, count(*) AS bets,
       count(*) FILTER (WHERE status = 'partial') AS partial,
       count(*) FILTER (WHERE status = 'mismatched') AS mismatched,
       count(*) FILTER (WHERE status = 'unverifiable') AS unverifiable,
       sum(wagered) AS wagered, sum(paid) AS paid, sum(coalesce(arrived, paid)) AS arrived,
       sum(coalesce(paid_due, paid)) AS paid_due
FROM bets
WHERE substring(player, 1, 7) = substring(%(player)s::bytea, 1, 7) AND player = %(player)s AND status <> 'refunded'
GROUP BY 1, 2
ORDER BY 1, 2
