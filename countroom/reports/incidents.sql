-- name: incidents
SELECT incidents.*, chains.name AS chain_name, first.messages[1] AS first_message, first.tx_hashes, first.first_block
FROM incidents
JOIN chains ON chains.id = incidents.chain
CROSS JOIN LATERAL (
    SELECT array_agg(message) AS messages, array_agg(tx_hash) AS tx_hashes, min(block_number) AS first_block
    FROM (SELECT message, tx_hash, block_number FROM findings WHERE incident = incidents.id ORDER BY block_number, log_index LIMIT 20) AS few
) AS first
WHERE state = ANY(%(states)s) AND incidents.id BETWEEN %(from)s AND %(to)s
ORDER BY incidents.id DESC
LIMIT %(limit)s

-- name: first_bets
-- `totals` bounds the search, which would otherwise read every other contract's bets.
SELECT status, block_number
FROM (SELECT DISTINCT first_block FROM totals WHERE (chain, contract) = (%(chain)s, %(contract)s) ORDER BY 1) AS runs
CROSS JOIN LATERAL (
    SELECT status, block_number FROM bets
    WHERE (chain, contract) = (%(chain)s, %(contract)s) AND block_number >= first_block
      AND block_number < first_block + %(run_blocks)s AND (status = 'mismatched' OR status = 'verified' AND paid > 0)
    ORDER BY block_number, log_index LIMIT %(limit)s
) AS telling
LIMIT %(limit)s

-- name: losses
SELECT incident, chain, currency, loss.key, sum(loss.value::numeric)
FROM findings, jsonb_each(losses) AS loss
WHERE incident = ANY(%s::bigint[])
GROUP BY 1, 2, 3, 4
ORDER BY 1, 3, 4
