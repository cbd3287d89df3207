ALTER TABLE bets
    ADD spread numeric,                 -- The standard deviation of its winnings. This and the next three are null
    ADD top_prize numeric,              -- unless a pool bears the bet, and its rule gives its chances.
    ADD top_chance real,
    ADD rounds_placed integer,
    ADD staked numeric,                 -- This and the next are of a refund.
    ADD refunded numeric;
