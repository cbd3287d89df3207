CREATE TABLE unused_draws (             -- Deliveries of randomness whose own transaction did not close their bet.
    chain smallint NOT NULL,
    block_number bigint NOT NULL,       -- In which this was noticed.
    tx_hash bytea NOT NULL,
    drawn_in bigint NOT NULL,
    placed_block bigint NOT NULL,
    placed_tx_hash bytea NOT NULL
);
CREATE INDEX ON unused_draws (tx_hash);
CREATE INDEX ON unused_draws (chain, block_number);
DROP INDEX unusual_bets;

CREATE TABLE incident_losses (          -- The sums of each incident's findings. One sum may be spread over several rows.
    incident bigint NOT NULL,
    player bytea NOT NULL,              -- Empty in the rows that sum all of a party's losses.
    currency bytea NOT NULL,            -- Empty where it is not known.
    party text NOT NULL,
    amount numeric NOT NULL
);
CREATE INDEX ON incident_losses (incident, player);

CREATE FUNCTION add_incident_losses(incidents bigint[], players bytea[], currencies bytea[], losses jsonb[], sign integer)
RETURNS void LANGUAGE sql AS $$
    -- A row that another writer holds is left beside the new one, so that a lead never waits for its history.
    WITH new AS (
        SELECT incident, whose AS player, coalesce(currency, '') AS currency, key AS party, sign * sum(value::numeric) AS amount
        FROM unnest(incidents, players, currencies, losses) AS finding (incident, player, currency, lost), jsonb_each(lost),
             LATERAL (VALUES (''), (CASE WHEN key = 'player' THEN player END)) AS row_of (whose)
        WHERE whose IS NOT NULL
        GROUP BY 1, 2, 3, 4
    ), old AS (
        DELETE FROM incident_losses WHERE ctid = ANY(ARRAY(
            SELECT sums.ctid FROM new JOIN incident_losses AS sums USING (incident, player, currency, party)
            FOR UPDATE OF sums SKIP LOCKED
        ))
        RETURNING *
    )
    INSERT INTO incident_losses
    SELECT incident, player, currency, party, sum(amount) FROM (TABLE new UNION ALL TABLE old) AS parts
    GROUP BY 1, 2, 3, 4 HAVING sum(amount) <> 0
$$;

CREATE FUNCTION keep_incident_losses() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    PERFORM add_incident_losses(array_agg(incident), array_agg(player), array_agg(currency), array_agg(losses), TG_ARGV[0]::integer)
    FROM changed WHERE incident IS NOT NULL AND losses <> '{}' HAVING count(*) > 0;
    RETURN NULL;
END
$$;
CREATE TRIGGER losses_added AFTER INSERT ON findings REFERENCING NEW TABLE AS changed EXECUTE FUNCTION keep_incident_losses('1');
CREATE TRIGGER losses_now AFTER UPDATE ON findings REFERENCING NEW TABLE AS changed EXECUTE FUNCTION keep_incident_losses('1');
CREATE TRIGGER losses_before AFTER UPDATE ON findings REFERENCING OLD TABLE AS changed EXECUTE FUNCTION keep_incident_losses('-1');
CREATE TRIGGER losses_gone AFTER DELETE ON findings REFERENCING OLD TABLE AS changed EXECUTE FUNCTION keep_incident_losses('-1');

SELECT add_incident_losses(array_agg(incident), array_agg(player), array_agg(currency), array_agg(losses), 1)
FROM findings WHERE incident IS NOT NULL GROUP BY incident;
