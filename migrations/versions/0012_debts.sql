CREATE TABLE debts (                    -- What was due and did not move or, if negative, a later payment of that.
    block_number bigint NOT NULL,
    log_index integer NOT NULL,
    part integer NOT NULL,
    tx_hash bytea NOT NULL,
    contract bytea NOT NULL,
    address bytea,                      -- NULL for a fee whose recipient's address is not known.
    role text NOT NULL,                 -- "player", "payee", or the name of a fee.
    currency bytea NOT NULL,
    amount numeric NOT NULL,
    findings bytea[] NOT NULL,
    chain smallint NOT NULL
);
CREATE INDEX ON debts (chain, block_number);
CREATE INDEX ON debts (address);

CREATE VIEW open_debts AS               -- A repayment clears a creditor's oldest debts first.
SELECT * FROM (
    SELECT debts.*, least(
        amount,
        sum(greatest(amount, 0)) OVER (creditor ORDER BY block_number, log_index, part, role ROWS UNBOUNDED PRECEDING)
            + sum(least(amount, 0)) OVER creditor
    ) AS unpaid
    FROM debts WINDOW creditor AS (PARTITION BY address, chain, currency)
) AS each_debt WHERE unpaid > 0;

ALTER TABLE bets ADD arrived numeric;   -- What reached the player in place of `paid`, where the cash failed.
