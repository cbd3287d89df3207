-- name: of_players
SELECT wanted.player, tally FROM unnest(%(players)b::bytea[]) AS wanted (player)
CROSS JOIN LATERAL (
    SELECT tally FROM tallies
    WHERE (chain, player) = (%(chain)s, wanted.player) AND block_number + 0 BETWEEN %(first)s AND %(last)s
    ORDER BY block_number DESC LIMIT 1
) AS newest

-- name: luckiest
SELECT player, tally FROM tallies AS t
WHERE chain = %(chain)s AND block_number + 0 BETWEEN %(first)s AND %(last)s AND block_number = (
    SELECT max(block_number) FROM tallies WHERE (chain, player) = (t.chain, t.player) AND block_number + 0 <= %(last)s
)
ORDER BY rank DESC
LIMIT %(count)s OFFSET %(skipped)s
