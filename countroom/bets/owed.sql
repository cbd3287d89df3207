-- name: by_creditor
SELECT chain, currency, address, sum(unpaid) FILTER (WHERE coalesce(nth, 1) = 1) AS amount,
       array_agg(DISTINCT role) AS roles,
       coalesce(array_agg(finding ORDER BY block_number, log_index, part, nth) FILTER (WHERE nth > 0), '{}') AS findings,
       array_agg(DISTINCT tx_hash) AS tx_hashes
FROM open_debts LEFT JOIN LATERAL unnest(findings) WITH ORDINALITY AS each_finding (finding, nth) ON true
WHERE chain = ANY(%(chains)s) AND (%(address)s::bytea IS NULL OR address = %(address)s) AND (
    %(incident)s::bigint IS NULL OR EXISTS (
        SELECT FROM findings AS f
        WHERE (f.chain, f.block_number, f.incident) = (open_debts.chain, open_debts.block_number, %(incident)s)
          AND f.id = ANY(open_debts.findings)
    )
)
GROUP BY chain, currency, address, CASE WHEN address IS NULL THEN role END
ORDER BY chain, currency, amount DESC, address, roles

-- name: by_place
SELECT block_number, log_index, part, sum(unpaid) FROM open_debts WHERE chain = %s AND address = %s GROUP BY 1, 2, 3

-- name: unchecked
SELECT sum(partial + unverifiable) FROM totals WHERE chain = ANY(%s)
