-- Why a check was not made. NULL stands for the usual reason: the rule has no draw, or check_transfers is false.
-- Verdicts that are already stored keep their status until the next sync derives them again.
ALTER TABLE bets
    ADD draw_reason text DEFAULT 'it was last judged by an earlier release',
    ADD cash_reason text DEFAULT 'it was last judged by an earlier release';
ALTER TABLE bets ALTER draw_reason DROP DEFAULT, ALTER cash_reason DROP DEFAULT;

-- `lack` is why the bets of a row did not pass all three checks. It is empty if they did, failed one, or were refunded.
DELETE FROM totals;
ALTER TABLE totals
    ADD partial bigint NOT NULL,
    ADD unchecked_paid numeric NOT NULL,
    ADD lack text NOT NULL,
    DROP CONSTRAINT totals_pkey,
    ADD PRIMARY KEY (chain, first_block, day, contract, currency, lack);
INSERT INTO totals
SELECT chain, block_number / 16384 * 16384, block_time / 86400, contract, coalesce(currency, ''),
       count(*) FILTER (WHERE status = 'verified'),
       count(*) FILTER (WHERE status = 'mismatched'),
       count(*) FILTER (WHERE status = 'unverifiable'),
       count(*) FILTER (WHERE status = 'refunded'),
       count(*) FILTER (WHERE status = 'unverifiable' OR (status = 'mismatched' AND NOT has_due)),
       sum(rounds), sum(wagered), sum(paid), sum(lp_fee), sum(protocol_fee),
       sum(coalesce(paid_due, paid)), sum(coalesce(lp_fee_due, lp_fee)), sum(coalesce(protocol_fee_due, protocol_fee)),
       count(*) FILTER (WHERE draw_ok AND status <> 'refunded'),
       count(*) FILTER (WHERE NOT draw_ok),
       count(*) FILTER (WHERE amounts_ok AND status <> 'refunded'),
       count(*) FILTER (WHERE NOT amounts_ok),
       count(*) FILTER (WHERE cash_ok AND status <> 'refunded'),
       count(*) FILTER (WHERE NOT cash_ok),
       0,
       coalesce(sum(paid) FILTER (WHERE status = 'unverifiable'), 0),
       CASE WHEN status IN ('mismatched', 'refunded') OR (draw_ok AND amounts_ok AND cash_ok) THEN ''
            ELSE coalesce(reason, cash_reason) END AS lack
FROM bets
GROUP BY 1, 2, 3, 4, 5, lack;

-- A whole history can be partial, so a status no longer makes a bet unusual.
DROP INDEX unusual_bets;
CREATE INDEX unusual_bets ON bets (chain, placed_block) WHERE rounds = 0 OR block_number > placed_block + 1000;

CREATE OR REPLACE VIEW v_bets AS
SELECT chains.name AS chain, block_number, log_index, to_timestamp(block_time) AS time,
       block_number <= final_block AS is_final, '0x' || encode(tx_hash, 'hex') AS tx_hash,
       '0x' || encode(contract, 'hex') AS contract, contracts.kind AS game, '0x' || encode(player, 'hex') AS player,
       '0x' || encode(currency, 'hex') AS currency, status,
       CASE WHEN status = 'partial' THEN coalesce(cash_reason, draw_reason) ELSE reason END AS reason,
       rounds, wagered, paid, lp_fee, protocol_fee,
       coalesce(paid_due, paid) AS paid_due, coalesce(lp_fee_due, lp_fee) AS lp_fee_due,
       coalesce(protocol_fee_due, protocol_fee) AS protocol_fee_due
FROM bets
JOIN chains ON chains.id = bets.chain
JOIN contracts ON (contracts.chain, contracts.address) = (bets.chain, bets.contract);

CREATE OR REPLACE VIEW v_daily_fees AS
SELECT chains.name AS chain, date '1970-01-01' + day AS day, contracts.kind AS game,
       '0x' || encode(nullif(currency, ''), 'hex') AS currency,
       sum(verified + partial + mismatched + unverifiable) AS bets,
       sum(wagered) AS wagered, sum(paid) AS paid, sum(lp_fee) AS lp_fee, sum(protocol_fee) AS protocol_fee,
       sum(paid_due) AS paid_due, sum(lp_fee_due) AS lp_fee_due, sum(protocol_fee_due) AS protocol_fee_due
FROM totals
JOIN chains ON chains.id = totals.chain
JOIN contracts ON (contracts.chain, contracts.address) = (totals.chain, totals.contract)
GROUP BY 1, 2, 3, 4;
