-- name: stored
-- For each question, the last real answer within its blocks, or else a refusal at its own block.
SELECT number, block_number, reply
FROM unnest(%(addresses)s::bytea[], %(data)s::bytea[], %(blocks)s::bigint[], %(firsts)s::bigint[], %(lasts)s::bigint[])
     WITH ORDINALITY AS asked (address, data, block, first, last, number)
CROSS JOIN LATERAL (
    SELECT block_number, reply FROM calls
    WHERE (chain, address, data) = (%(chain)s, asked.address, asked.data) AND block_number BETWEEN first AND last
      AND (reply <> '' OR block_number = block)
    ORDER BY coalesce(reply, '') = '', block_number DESC
    LIMIT 1
) AS answer
