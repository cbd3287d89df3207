-- name: totals
WITH parts AS (
    SELECT day AS day_number, contract, currency, verified + mismatched + unverifiable AS bets, unverified_bets,
           wagered, paid, lp_fee, protocol_fee, paid_due, lp_fee_due, protocol_fee_due
    FROM totals
    WHERE chain = %(chain)s AND first_block >= %(runs_from)s AND first_block < %(runs_end)s
    UNION ALL
    SELECT (block_time / 86400)::integer, contract, coalesce(currency, ''), count(*),
           count(*) FILTER (WHERE status = 'unverifiable' OR NOT has_due),
           sum(wagered), sum(paid), sum(lp_fee), sum(protocol_fee), sum(coalesce(paid_due, paid)),
           sum(coalesce(lp_fee_due, lp_fee)), sum(coalesce(protocol_fee_due, protocol_fee))
    FROM (
        SELECT * FROM bets WHERE chain = %(chain)s AND block_number >= %(first)s AND block_number < %(runs_from)s
        UNION ALL
        SELECT * FROM bets
        WHERE chain = %(chain)s AND block_number >= greatest(%(runs_end)s, %(first)s) AND block_number < %(end)s
    ) AS ends
    WHERE status <> 'refunded'
    GROUP BY 1, 2, 3
), named AS (
    SELECT parts.*, kind AS game, to_char(timestamp '1970-01-01' + day_number * interval '1 day', 'YYYY-MM-DD') AS day,
           to_char(timestamp '1970-01-01' + day_number * interval '1 day', 'YYYY-MM') AS month
    FROM parts JOIN contracts ON chain = %(chain)s AND address = contract
)
SELECT currency {keys}, sum(bets) AS bets, sum(unverified_bets) AS unverified_bets, sum(wagered) AS wagered,
       sum(paid) AS paid, sum(lp_fee) AS lp_fee, sum(protocol_fee) AS protocol_fee, sum(paid_due) AS paid_due,
       sum(lp_fee_due) AS lp_fee_due, sum(protocol_fee_due) AS protocol_fee_due
FROM named
GROUP BY currency {keys}
HAVING sum(bets) > 0
ORDER BY currency = '', currency {keys}

-- name: split_totals
WITH parts AS (
    SELECT day AS day_number, contract, currency, recipient, fee, fee_due
    FROM split_totals
    WHERE chain = %(chain)s AND first_block >= %(runs_from)s AND first_block < %(runs_end)s
    UNION ALL
    SELECT (block_time / 86400)::integer, contract, coalesce(currency, ''), share.key,
           sum((share.value -> 0)::numeric), sum((share.value -> 1)::numeric)
    FROM (
        SELECT * FROM bets WHERE chain = %(chain)s AND block_number >= %(first)s AND block_number < %(runs_from)s
        UNION ALL
        SELECT * FROM bets
        WHERE chain = %(chain)s AND block_number >= greatest(%(runs_end)s, %(first)s) AND block_number < %(end)s
    ) AS ends, jsonb_each(split) AS share
    GROUP BY 1, 2, 3, 4
), named AS (
    SELECT parts.*, kind AS game, to_char(timestamp '1970-01-01' + day_number * interval '1 day', 'YYYY-MM-DD') AS day,
           to_char(timestamp '1970-01-01' + day_number * interval '1 day', 'YYYY-MM') AS month
    FROM parts JOIN contracts ON chain = %(chain)s AND address = contract
)
SELECT currency {keys}, recipient, sum(fee) AS fee, sum(fee_due) AS fee_due
FROM named
GROUP BY currency {keys}, recipient
ORDER BY recipient
