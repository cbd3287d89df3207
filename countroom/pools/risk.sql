-- name: recent_bets
-- One row for each size of top prize, to within a twentieth.
SELECT count(*) AS bets, min(block_time) AS since, sum(lp_fee + coalesce(edge, 0)) AS income,
       sum(spread::float8 ^ 2) AS variance, count(spread) AS priced, max(top_prize * rounds_placed) AS largest_payout,
       coalesce(sum(top_chance::float8 * rounds), 0) AS wins,
       coalesce(sum(top_chance::float8 * rounds * cost), 0) AS cost_of_wins
FROM (
    SELECT block_time, lp_fee, edge, spread, top_prize, top_chance, rounds, rounds_placed,
           top_prize::float8 - wagered::float8 / rounds AS cost
    FROM bets
    WHERE chain = %(chain)s AND block_number BETWEEN %(first)s AND %(last)s
      AND pool = %(pool)s AND currency = %(currency)s AND rounds > 0
    ORDER BY block_number DESC LIMIT %(limit)s
) AS recent
GROUP BY round(20 * ln(greatest(cost, 1)))
