-- name: to_questions
-- For each question: the first real answer within its blocks, or else what was said of its own block, or else a
-- refusal of its whole kind. Each part reads one entry of the index.
SELECT number, first_block, last_block, data
FROM unnest(%(kinds)s::text[], %(subjects)b::bytea[], %(blocks)s::bigint[], %(firsts)s::bigint[], %(lasts)s::bigint[])
     WITH ORDINALITY AS asked (kind, subject, block, first, last, number)
CROSS JOIN LATERAL (
    SELECT * FROM (
        SELECT first_block, last_block, data FROM answers
        WHERE (chain, kind, subject) = (%(chain)s, asked.kind, asked.subject) AND last_block >= first
          AND (data <> '' OR data IS NOT NULL AND last_block = block)
        ORDER BY last_block LIMIT 1
    ) AS answer WHERE first_block <= last
    UNION ALL
    SELECT * FROM (
        SELECT first_block, last_block, data FROM answers
        WHERE (chain, kind, subject) = (%(chain)s, asked.kind, asked.subject) AND last_block >= block
        ORDER BY last_block LIMIT 1
    ) AS refusal WHERE first_block <= block
    UNION ALL
    SELECT * FROM (
        SELECT first_block, last_block, data FROM answers
        WHERE (chain, kind, subject) = (%(chain)s, asked.kind, '') AND last_block >= block AND asked.subject <> ''
        ORDER BY last_block LIMIT 1
    ) AS refusal_of_kind WHERE first_block <= block
    LIMIT 1
) AS found

-- name: of_blocks
SELECT first_block, last_block, data FROM answers
WHERE (chain, kind, subject) = (%s, %s, %s) AND last_block >= %s AND first_block <= %s
ORDER BY first_block

-- name: of_kind
SELECT subject, first_block, last_block, data FROM answers
WHERE (chain, kind) = (%s, %s) AND last_block >= %s AND first_block <= %s

-- name: has_any
SELECT true FROM answers WHERE chain = %s AND kind = %s AND last_block BETWEEN %s AND %s AND data IS NOT NULL LIMIT 1

-- name: make_room
-- For a newer answer. What an older one says of other blocks stays.
WITH older AS (
    DELETE FROM answers
    WHERE (chain, kind, subject) = (%(chain)s, %(kind)s, %(subject)s) AND last_block >= %(first)s AND first_block <= %(last)s
    RETURNING *
)
INSERT INTO answers
SELECT chain, kind, subject, first, last, data
FROM older, LATERAL (VALUES (first_block, %(first)s - 1), (%(last)s + 1, last_block)) AS rest (first, last)
WHERE first <= last

-- name: refusals
SELECT kind, subject, first_block FROM answers
WHERE chain = %s AND kind = ANY(%s) AND last_block BETWEEN %s AND %s AND data IS NULL AND subject <> ''

-- name: forget_refusals
WITH answers_gone AS (
    DELETE FROM answers WHERE chain = %(chain)s AND last_block >= %(first)s AND first_block <= %(last)s AND data IS NULL
), readings_gone AS (
    DELETE FROM readings WHERE chain = %(chain)s AND block_number BETWEEN %(first)s AND %(last)s AND assets IS NULL
)
DELETE FROM tokens WHERE chain = %(chain)s AND symbol IS NULL
