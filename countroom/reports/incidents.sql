-- name: incidents
SELECT incidents.*, chains.name AS chain_name, first.messages[1] AS first_message, first.tx_hashes
FROM incidents
JOIN chains ON chains.id = incidents.chain
CROSS JOIN LATERAL (
    SELECT array_agg(message) AS messages, array_agg(tx_hash) AS tx_hashes
    FROM (SELECT message, tx_hash FROM findings WHERE incident = incidents.id ORDER BY block_number, log_index LIMIT 20) AS few
) AS first
WHERE state = ANY(%(states)s) AND incidents.id BETWEEN %(from)s AND %(to)s
ORDER BY incidents.id DESC
LIMIT %(limit)s

-- name: losses
SELECT incident, chain, currency, loss.key, sum(loss.value::numeric)
FROM findings, jsonb_each(losses) AS loss
WHERE incident = ANY(%s::bigint[])
GROUP BY 1, 2, 3, 4
ORDER BY 1, 3, 4
