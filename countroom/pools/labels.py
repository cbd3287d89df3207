"""What the terminal and the dashboard call each line of a statement, in order."""

LINE_LABELS = {
    "opening_value": "Opening value",
    "deposits": "Deposits",
    "withdrawals": "Withdrawals",
    "transfers_in": "Shares received",
    "transfers_out": "Shares sent",
    "fee_income": "Fee income",
    "luck": "Luck",
    "settlement_errors": "Settlement errors",
    "unverified": "Unverified bets",
    "other": "Other",
    "dust": "Dust",
    "closing_value": "Closing value",
    "fee_income_booked": "Memo: fees as booked",
    "edge_income": "Memo: edge in the odds",
}
LINE_SIGNS = dict.fromkeys(LINE_LABELS, "+") | {
    "opening_value": "",
    "withdrawals": "−",
    "transfers_out": "−",
    "closing_value": "=",
    "fee_income_booked": "",
    "edge_income": "",
}
