"""The next step for each kind of incident. Alerts, commands, the dashboard and the runbook all give these words."""

ADVICE = {
    "outcome": "Pause the game. `countroom owed --incident ID --csv` lists who is owed what.",
    "multiplier": "Pause the game if it overpays: the pool can be drained. Compare its paytable with the rule's.",
    "fee_total": "Ask whether the fees were changed. If not, players were over- or undercharged.",
    "fee_split": "Ask whether the fees were changed. `countroom owed` shows what each recipient is owed.",
    "rounding": "Nothing urgent. If it is on most bets, the contract rounds in another order than its rule.",
    "invalid_bet": (
        "Pause the game: it accepts what it should refuse. For your own contract, check its rule or `fields` first."
    ),
    "stop_rule": "`countroom explain` shows the stops and each round. Check the stop conventions, then the contract.",
    "draw": (
        "If every bet differs, compare the rule's `draw` with the contract. If only some do, pause the game: someone "
        "may be choosing results."
    ),
    "double_settlement": "Pause the game, and see whether cash moved twice.",
    "orphan": (
        "Look for the placement in an explorer. If it is there, `countroom repair` its block; if not, pause the game."
    ),
    "refund": "Pause the game if it returns too much. Otherwise repay the player, and ask who made the refund.",
    "transfer": (
        "`countroom explain` shows due beside moved. Unless the token takes a fee, or `fee_recipient` is out of date, "
        "pause the game."
    ),
    "pool_balance": (
        "Read the transactions of the block named. Add any game that uses the pool and is not followed; otherwise "
        "treat it as theft."
    ),
    "insolvent": (
        "Stop taking deposits and bets. If it is a warning, lower the largest bet or add capital. Otherwise find "
        "where the money went, and follow or link any other address that holds the casino's funds."
    ),
    "timing": (
        "Pause the game if it is critical: results can be known in time to act on them. Otherwise look at the moves "
        "of the address named, and close deposits and refunds while a draw is pending."
    ),
    "share_price": (
        "Pause deposits and withdrawals. Look for a donation just before it, or a flaw in how the pool prices its "
        "shares."
    ),
    "rule_error": "Mend the rule, and run `countroom reverify`. The logs are stored, and other bets are still checked.",
    "admin": (
        "`countroom changes` shows what changed. Confirm it with whoever holds the keys, and treat a change that "
        "nobody owns as a break-in."
    ),
    "undecodable": (
        "Compare the contract's ABI with the configured one, above all which parameters are indexed. The log is "
        "stored: fix `abi`, and run `countroom reverify`."
    ),
    "unrecognised": (
        "See whether the contract was upgraded, or `kind` is wrong. A rule can list both ABIs. Its bets are unchecked "
        "until you fix that and run `countroom reverify`."
    ),
    "stuck": (
        "Check the randomness provider, its funding and the callback's gas limit. It resolves itself when every such "
        "bet is settled or refunded."
    ),
    "over_max_bet": "Check the contract's limit: LPs carry more risk than they were told.",
    "improbable": (
        "Run `countroom fairness --player ADDRESS`. The arithmetic is right, so suspect that the randomness can be "
        "predicted or replayed."
    ),
    "rtp_drift": (
        "`countroom fairness` shows which outcomes are off. Audit the randomness, and how it is mapped to outcomes."
    ),
    "stalled": (
        "`countroom status` shows the node's last error, and the `skip` command if it has dropped the blocks. With "
        "none, the node's head is standing still: compare it with an explorer, and add a second `rpc`. "
        "For a chain that has stopped for good, set `end_block`."
    ),
    "lagging": "See whether the node is behind or limits your rate, or this host's clock is wrong.",
    "finality": (
        "Change the node, unless the chain itself is not finalizing. Alerts still work, but fees and statements end "
        "at the last final block."
    ),
    "unverifiable": (
        "`countroom status` says which check is missing, and why. If it names a setting, set that. If the bets were "
        "placed before `start_block`, lower it and restart. If the node lacked old state or traces, `countroom repair` "
        "with an archive node. If the rule failed or has a gap, mend it and run `countroom reverify`."
    ),
    "blind": "Read the error named. If the node refuses those calls, add another to `rpc` and restart.",
    "undelivered": (
        "Check that receiver's URL and key, restart, and run `countroom alerts test`. `countroom incidents` lists "
        "what it has missed."
    ),
    "database": (
        "Check the server, its free disk space and its locks. The daemon starts the embedded one again, which logs to "
        "`data_dir/postgres.log`."
    ),
    "gap": "Put an archive node in `rpc`, and `countroom repair` that range of blocks, which resolves the incident.",
    "deep_reorg": (
        "Check that the node is on the right fork, issue again any statement that covered those blocks, and resolve "
        "the incident."
    ),
}
