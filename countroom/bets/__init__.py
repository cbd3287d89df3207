"""Bets and their verdicts: lists, findings, debts, changes of rates, and one bet's working."""
