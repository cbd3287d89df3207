-- name: close_pending
DELETE FROM pending
WHERE chain = %s AND (block_number, log_index, part) IN (SELECT * FROM unnest(%s::bigint[], %s::integer[], %s::integer[]))

-- name: set_blindness
UPDATE contracts SET (unverifiable_run, differences) = (%s, %s::jsonb) WHERE (chain, address) = (%s, %s)

-- name: sum_bets
-- Rows of `totals` for the bets in `chosen`, which the enclosing statement defines.
SELECT chain, block_number / %(run_blocks)s * %(run_blocks)s, block_time / 86400, contract, coalesce(currency, ''),
       %(sign)s * count(*) FILTER (WHERE status = 'verified'),
       %(sign)s * count(*) FILTER (WHERE status = 'mismatched'),
       %(sign)s * count(*) FILTER (WHERE status = 'unverifiable'),
       %(sign)s * count(*) FILTER (WHERE status = 'refunded'),
       %(sign)s * count(*) FILTER (WHERE status = 'unverifiable' OR (status = 'mismatched' AND NOT has_due)),
       %(sign)s * sum(rounds), %(sign)s * sum(wagered),
       %(sign)s * sum(paid), %(sign)s * sum(lp_fee), %(sign)s * sum(protocol_fee),
       %(sign)s * sum(coalesce(paid_due, paid)), %(sign)s * sum(coalesce(lp_fee_due, lp_fee)),
       %(sign)s * sum(coalesce(protocol_fee_due, protocol_fee)),
       %(sign)s * count(*) FILTER (WHERE draw_ok AND status <> 'refunded'),
       %(sign)s * count(*) FILTER (WHERE NOT draw_ok),
       %(sign)s * count(*) FILTER (WHERE amounts_ok AND status <> 'refunded'),
       %(sign)s * count(*) FILTER (WHERE NOT amounts_ok),
       %(sign)s * count(*) FILTER (WHERE cash_ok AND status <> 'refunded'),
       %(sign)s * count(*) FILTER (WHERE NOT cash_ok),
       %(sign)s * count(*) FILTER (WHERE status = 'partial'),
       %(sign)s * coalesce(sum(paid) FILTER (WHERE status IN ('partial', 'unverifiable')), 0),
       CASE WHEN status IN ('mismatched', 'refunded') OR (draw_ok AND amounts_ok AND cash_ok) THEN ''
            ELSE coalesce(reason, cash_reason, draw_reason, CASE WHEN cash_ok THEN 'no draw' ELSE 'no cash' END)
       END AS lack,
       %(is_lead)s
FROM chosen
GROUP BY 1, 2, 3, 4, 5, lack

-- name: sum_splits
-- The same for `split_totals`.
SELECT chain, block_number / %(run_blocks)s * %(run_blocks)s, block_time / 86400, contract, coalesce(currency, ''),
       share.key, %(sign)s * count(*),
       %(sign)s * sum((share.value -> 0)::numeric), %(sign)s * sum((share.value -> 1)::numeric), %(is_lead)s
FROM chosen, jsonb_each(split) AS share
GROUP BY 1, 2, 3, 4, 5, 6

-- name: or_add
ON CONFLICT ON CONSTRAINT totals_pkey DO UPDATE
SET verified = t.verified + excluded.verified, mismatched = t.mismatched + excluded.mismatched,
    unverifiable = t.unverifiable + excluded.unverifiable, refunded = t.refunded + excluded.refunded,
    unverified_bets = t.unverified_bets + excluded.unverified_bets, rounds = t.rounds + excluded.rounds,
    wagered = t.wagered + excluded.wagered, paid = t.paid + excluded.paid, lp_fee = t.lp_fee + excluded.lp_fee,
    protocol_fee = t.protocol_fee + excluded.protocol_fee, paid_due = t.paid_due + excluded.paid_due,
    lp_fee_due = t.lp_fee_due + excluded.lp_fee_due, protocol_fee_due = t.protocol_fee_due + excluded.protocol_fee_due,
    draw_passed = t.draw_passed + excluded.draw_passed, draw_failed = t.draw_failed + excluded.draw_failed,
    amounts_passed = t.amounts_passed + excluded.amounts_passed, amounts_failed = t.amounts_failed + excluded.amounts_failed,
    cash_passed = t.cash_passed + excluded.cash_passed, cash_failed = t.cash_failed + excluded.cash_failed,
    partial = t.partial + excluded.partial, unchecked_paid = t.unchecked_paid + excluded.unchecked_paid

-- name: or_add_splits
ON CONFLICT ON CONSTRAINT split_totals_pkey DO UPDATE
SET bets = t.bets + excluded.bets, fee = t.fee + excluded.fee, fee_due = t.fee_due + excluded.fee_due

-- name: add_to_totals
WITH chosen AS NOT MATERIALIZED (
    SELECT * FROM bets WHERE chain = %(chain)s AND block_number BETWEEN %(first)s AND %(last)s
), split AS (
    INSERT INTO split_totals AS t
    -- include: sum_splits
    HAVING %(has_splits)s
    -- include: or_add_splits
)
INSERT INTO totals AS t
-- include: sum_bets
-- include: or_add

-- name: join_totals
WITH lead AS (
    DELETE FROM totals WHERE chain = %(chain)s AND is_lead RETURNING *
), lead_splits AS (
    DELETE FROM split_totals WHERE chain = %(chain)s AND is_lead RETURNING *
), split AS (
    INSERT INTO split_totals AS t
    SELECT (jsonb_populate_record(ROW(lead_splits.*)::split_totals, '{"is_lead": false}')).* FROM lead_splits
    -- include: or_add_splits
)
INSERT INTO totals AS t SELECT (jsonb_populate_record(ROW(lead.*)::totals, '{"is_lead": false}')).* FROM lead
-- include: or_add

-- name: drop_emptied_totals
WITH split AS (
    DELETE FROM split_totals WHERE (chain, is_lead) = (%(chain)s, %(is_lead)s) AND first_block > %(block)s AND bets = 0
)
DELETE FROM totals
WHERE (chain, is_lead) = (%(chain)s, %(is_lead)s) AND first_block > %(block)s
  AND verified + partial + mismatched + unverifiable + refunded = 0

-- name: write_findings
INSERT INTO findings (chain, derived_in, id, block_number, log_index, block_time, tx_hash, contract, game, player,
                      currency, kind, severity, expected, actual, losses, message)
SELECT %s, %s, id, block_number, log_index, block_time, tx_hash, contract, game, player,
       currency, kind, severity, expected, actual, losses, message
FROM jsonb_populate_recordset(NULL::findings, %s::jsonb)
ON CONFLICT (chain, id) DO UPDATE
SET (derived_in, game, player, currency, severity, expected, actual, losses, message) =
    (excluded.derived_in, excluded.game, excluded.player, excluded.currency, excluded.severity, excluded.expected,
     excluded.actual, excluded.losses, excluded.message)
