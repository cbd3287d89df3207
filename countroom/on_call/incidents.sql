-- name: incidents
SELECT incidents.*, chains.name AS chain_name, first.messages[1] AS first_message, first.tx_hashes, first.first_block,
       (SELECT block_time FROM findings WHERE incident = incidents.id ORDER BY block_number DESC LIMIT 1) AS last_time,
       CASE WHEN closed_at IS NOT NULL THEN (
           SELECT max(id) FROM incidents AS later
           WHERE later.id > incidents.id AND later.kind = incidents.kind AND later.state <> 'retracted'
             AND (later.chain, later.contract, later.receiver) IS NOT DISTINCT FROM (incidents.chain, incidents.contract, incidents.receiver)
       ) END AS recurrence,
       (SELECT min(title) FROM contracts WHERE (chain, address) = (incidents.chain, incidents.contract)) AS title
FROM incidents
LEFT JOIN chains ON chains.id = incidents.chain
CROSS JOIN LATERAL (
    SELECT array_agg(message) AS messages, array_agg(tx_hash) AS tx_hashes, min(block_number) AS first_block
    FROM (SELECT message, tx_hash, block_number FROM findings WHERE incident = incidents.id ORDER BY block_number, log_index LIMIT 20) AS few
) AS first
WHERE state = ANY(%(states)s) AND incidents.id BETWEEN %(from)s AND %(to)s
ORDER BY incidents.id DESC
LIMIT %(limit)s

-- name: first_bets
-- `totals` bounds the search, which would otherwise read every other contract's bets.
SELECT block_number, draw_ok, amounts_ok, paid
FROM (SELECT DISTINCT first_block FROM totals WHERE (chain, contract) = (%(chain)s, %(contract)s) ORDER BY 1) AS runs
CROSS JOIN LATERAL (
    SELECT block_number, draw_ok, amounts_ok, paid FROM bets
    WHERE (chain, contract) = (%(chain)s, %(contract)s) AND block_number >= first_block
      AND block_number < first_block + %(run_blocks)s AND status NOT IN ('refunded', 'unverifiable')
    ORDER BY block_number, log_index LIMIT %(limit)s
) AS checked
LIMIT %(limit)s

-- name: losses
SELECT nullif(currency, '') AS currency, party, sum(amount) AS amount FROM incident_losses
WHERE (incident, player) = (%(id)s, '')
GROUP BY 1, 2 HAVING sum(amount) <> 0
ORDER BY party <> 'player', 1, 2

-- name: losses_by_player
-- The largest first. Currencies do not compare, so they take turns.
WITH sums AS (
    SELECT currency, player, sum(amount) AS amount FROM incident_losses WHERE incident = %(id)s AND player <> ''
    GROUP BY 1, 2 HAVING sum(amount) <> 0
)
SELECT nullif(currency, '') AS currency, player, amount, (SELECT count(*) FROM sums) AS count
FROM (SELECT DISTINCT currency FROM incident_losses WHERE (incident, player) = (%(id)s, '')) AS currencies
CROSS JOIN LATERAL (
    SELECT player, amount FROM sums WHERE currency = currencies.currency ORDER BY amount DESC, player LIMIT %(limit)s
) AS largest
ORDER BY row_number() OVER (PARTITION BY currency ORDER BY amount DESC, player), 1
LIMIT %(limit)s
