"""What no single log shows: finality, stuck bets and pool balances."""
