-- name: tokens
SELECT address, symbol, decimals FROM tokens WHERE chain = %s

-- name: earlier_bet
-- Adding 0 keeps the planner on the index of bet ids.
SELECT block_number, player, currency, placed_block IS NOT NULL FROM bets
WHERE chain = %s AND bet_id = %s::numeric AND contract = %s AND coalesce(player = %s, true)
  AND block_number + 0 BETWEEN %s AND %s - 1
ORDER BY placed_block IS NULL, CASE WHEN placed_block IS NULL THEN block_number ELSE -block_number END
LIMIT 1

-- name: reading
SELECT assets, supply FROM readings WHERE (chain, pool, currency, block_number) = (%s, %s, %s, %s)

-- name: add_token
INSERT INTO tokens VALUES (%s, %s, %s, %s) ON CONFLICT DO NOTHING

-- name: unnamed_tokens
-- A token whose decimals were read and whose symbol was not goes by its address.
SELECT address FROM tokens WHERE chain = %s AND (symbol IS NULL OR lower(symbol) = '0x' || encode(address, 'hex'))

-- name: name_token
UPDATE tokens SET (symbol, decimals) = (%s, %s) WHERE (chain, address) = (%s, %s)
