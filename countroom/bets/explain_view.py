"""One transaction's bets, round by round."""

from countroom.cli.output import heading, styled, table
from countroom.pools.lines import LINE_LABELS
from countroom.reports.shapes import Json, token_of
from countroom.reports.wording import notes_at
from verifier.evm.addresses import checksummed


def explanation(report: Json) -> None:
    if not report["bets"] and not report["findings"]:
        print("This transaction holds no bet of a followed contract.")
    for move in report["moves"]:
        amount = f"{token_of(move).exact(int(move['amount']))} {token_of(move).symbol}"
        print(f"{LINE_LABELS.get(move['line'], move['line'])}: {amount}, for {checksummed(move['holder'])}")
    if not report["bets"]:
        for event in report["events"]:
            print(f"{event['title']} logged {event['name'] or 'an unknown event'}.")
    for bet in report["bets"]:
        token = token_of(bet)

        def shown(amount: str | None) -> str:
            return "" if amount is None else token.fixed(int(amount), token.decimals)  # noqa: B023

        place = "with no event" if bet["log_index"] is None else f"log {bet['log_index']}"
        heading(f"{bet['title']} on {report['chain']}, block {bet['block_number']}, {place}")
        print(f"Status: {styled(bet['status'])}{', as ' + bet['reason'] if bet['reason'] else ''}")
        if bet["status"] != "pending":
            for check, result in bet["checks"].items():
                why = bet["unchecked"].get(check)
                print(f"  {check:8}{styled(result)}{f', as {why}' if why else ''}")
        if bet["player"]:
            print(f"Player: {checksummed(bet['player'])}")
        if bet["stake"]:
            terms = [
                f"{token.exact(int(bet['stake']))} {token.symbol} a round",
                *(f"{k} {v}" for k, v in bet["choice"].items()),
            ]
            terms += [
                f"{key.replace('_', '-')} {token.exact(int(bet[key]))}"
                for key in ("stop_gain", "stop_loss")
                if int(bet[key])
            ]
            print(f"Terms:  {', '.join(terms)}")
        if bet["randomness"]:
            print(f"Words:  {bet['randomness']}")
        for key, label in {"owed": "Owed:", "refunded": "Refund:", "cap": "Capped:"}.items():
            if bet[key] is not None:
                why = ", which is the most that could be won" if key == "cap" else ""
                print(f"{label:8}{token.exact(int(bet[key]))} {token.symbol}{why}")
        for each in bet.get("transactions", ()):
            print(f"  {each['step']:12}block {each['block_number']}  {each['tx_hash'] or 'with no event'}")
        for note in notes_at(bet, None):
            print(f"Wrong:  {note}")
        if bet["rounds"]:
            has_payouts = bet["rounds"][0]["paid"] is not None
            print()
            table(
                [
                    "Round>",
                    "Result>",
                    "Multiplier>",
                    "Due>" if has_payouts else "Gross due>",
                    "Paid>" if has_payouts else "",
                    "",
                ],
                (
                    [
                        r["round"],
                        r["result"],
                        r["multiplier"],
                        shown(r["due"]),
                        shown(r["paid"]),
                        "; ".join(filter(None, [_mark(r["due"], r["paid"]), *notes_at(bet, r["round"])])),
                    ]
                    for r in bet["rounds"]
                ),
            )
        if bet["actual"]:
            due = bet["expected"] or {}
            print()
            table(
                [token.symbol, "Due>", "Booked>", ""],
                (
                    [
                        name if name == "payout" else f"{name} fee",
                        shown(due.get(name)),
                        shown(paid),
                        _mark(due.get(name), paid),
                    ]
                    for name, paid in (dict.fromkeys(due, "0") | bet["actual"]).items()
                ),
            )
        if bet["cash"]:
            print()
            table(
                ["Cash", "Due>", "Moved>", ""],
                ([c["line"], shown(c["due"]), shown(c["moved"]), _mark(c["due"], c["moved"])] for c in bet["cash"]),
            )
        print()
    for finding in report["findings"]:
        print(f"{styled(finding['severity'])}  {finding['kind']}: {finding['message']}")


def _mark(due: str | None, paid: str | None) -> str:
    return "differs" if due is not None and paid is not None and due != paid else ""
