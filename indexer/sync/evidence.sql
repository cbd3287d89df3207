-- name: pieces
SELECT first_block, last_block, data FROM evidence
WHERE chain = %s AND key = %s AND last_block >= %s AND first_block <= %s
ORDER BY first_block

-- name: disputed_blocks
SELECT DISTINCT block_number FROM findings
WHERE chain = %s AND block_number BETWEEN %s AND %s AND kind IN ('transfer', 'draw', 'refund')

-- name: own_logs
SELECT block_number, log_index, address FROM logs WHERE chain = %s AND block_number BETWEEN %s AND %s AND log_index >= %s

-- name: take_rows
DELETE FROM evidence
WHERE chain = %s AND last_block >= %s AND first_block <= %s AND data IS NOT NULL AND substring(key FOR 5) <> 'logs:'
RETURNING key, first_block, last_block, data

-- name: disputed_receipts
SELECT block_number, tx_hash FROM receipts WHERE chain = %s AND block_number = ANY(%s) ORDER BY 1, 2

-- name: replace_receipt
UPDATE receipts SET transfers = %s WHERE (chain, block_number, tx_hash) = (%s, %s, %s)

-- name: forget_calls
DELETE FROM calls WHERE chain = %s AND block_number = ANY(%s) AND address <> ''

-- name: add_piece
INSERT INTO evidence VALUES (%s, %s, %s, %s, %b)
