-- name: pieces
SELECT first_block, last_block, data FROM evidence
WHERE chain = %s AND key = %s AND last_block >= %s AND first_block <= %s
ORDER BY first_block

-- name: add_piece
INSERT INTO evidence VALUES (%s, %s, %s, %s, %b)
