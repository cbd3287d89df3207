"""Reports as people read them: token units, symbols and checksummed addresses."""

from collections.abc import Sequence
from decimal import Decimal

from countroom.cli.output import heading, sentence, styled, table
from countroom.reports.labels import LINE_LABELS, LINE_SIGNS
from countroom.reports.shapes import Json, token_of
from verifier.evm.addresses import checksummed


def percent(ratio: str | None, places: int = 2) -> str:
    return "" if ratio is None else f"{Decimal(ratio):,.{places}%}"


def bet_counts(bets: dict[str, int]) -> str:
    counts = ", ".join(f"{count:,} {styled(name)}" for name, count in bets.items() if count)
    total = sum(bets.values())
    return f"{total:,} {'bet' if total == 1 else 'bets'}: {counts}" if counts else "No bets"


def status(report: Json) -> None:
    columns = ("name", "chain_id", "indexed_block", "final_block", "head_block", "indexed_time")
    table(
        ["Chain", "Id>", "Indexed>", "Final>", "Head>", "Block time"],
        ([c[k] for k in columns] for c in report["chains"]),
    )
    print(f"\n{bet_counts(report['bets'])}. {report['rounds']:,} rounds.")
    found = ", ".join(f"{count:,} {styled(name)}" for name, count in reversed(report["findings"].items()) if count)
    if found:
        print(f"Findings: {found}. `countroom findings` lists them.")
    for chain in report["chains"]:
        if chain["stale"]:
            print(f"The verdicts for {chain['name']} are stale: its rules have changed. Run `countroom reverify`.")
        if chain["error"]:
            print(f"{chain['name']}: {chain['error']}")


def findings(rows: Sequence[Json]) -> None:
    if not rows:
        print("No findings.")
    for row in rows:
        where = " ".join(filter(None, [row["chain"], f"block {row['block_number']}"]))
        player = f"  player {checksummed(row['player'])}" if row["kind"] == "improbable" else ""
        print(f"{styled(row['severity'])}  {row['kind']}  {where}{player}")
        if row["tx_hash"]:
            sentence(row["tx_hash"])
        sentence(row["message"])


def fees(rows: Sequence[Json], by: Sequence[str] = ()) -> None:
    if not rows:
        print("No settled bets in this period. Blocks that are not yet final count only with --include-unfinalized.")
    sums = {"wagered": "Wagered", "paid": "Paid", "lp_fee": "LP fee", "protocol_fee": "Protocol fee"}
    groups: dict[tuple[str, str], list[Json]] = {}
    for row in rows:
        groups.setdefault((row["chain"], row["currency"]), []).append(row)
    for number, ((chain, currency), group) in enumerate(groups.items()):
        token = token_of(group[0])
        heading(f"{chr(10) * bool(number)}{chain}, in {token.symbol}{'' if currency else ' of an unknown currency'}")
        keys = [key.capitalize() for key in by]
        if "recipient" in by:
            cells = [
                [*(row[key] for key in by), *(token.fixed(int(row[k]), 6) for k in ("booked", "due"))] for row in group
            ]
            table([*keys, "Booked>", "Due>"], cells)
            continue
        cells = []
        for row in group:
            cells.append(
                [*(row[key] for key in by), "booked", f"{row['bets']:,}", *(token.fixed(int(row[k]), 4) for k in sums)]
            )
            due = [row.get(f"{name}_due") for name in sums]
            if any(amount not in (None, row[name]) for name, amount in zip(sums, due, strict=True)):
                cells.append([*[""] * len(by), "due", "", *(amount and token.fixed(int(amount), 4) for amount in due)])
        table([*keys, "", "Bets>", *(f"{name}>" for name in sums.values())], cells)
        if unverified := sum(row["unverified_bets"] for row in group):
            print(f"{unverified:,} of these bets could not be verified, and count as booked.")


def statement(report: Json) -> None:
    heading(f"Statement for {checksummed(report['address'])}")
    if not report["pools"]:
        print("This address held no shares in any indexed pool up to the end of this period.")
    for entry in report["pools"]:
        token = token_of(entry)
        when = f"{entry['period']}, " if entry["period"] else ""
        blocks = f"blocks {entry['from_block']} to {entry['to_block']}"
        print(f"\nPool {checksummed(entry['pool'])} on {entry['chain']}, {when}{blocks}")
        table(
            ["", f"{token.symbol}>"],
            (
                [f"{LINE_SIGNS[line]} {label}".lstrip(), token.fixed(int(entry[line]), token.decimals)]
                for line, label in LINE_LABELS.items()
            ),
        )
        print(f"Closing shares {entry['closing_shares']}. Rules {entry['rules']}.")
        print(f"Last block {entry['to_block_hash'] or 'of unknown hash'}{'' if entry['final'] else ', not yet final'}.")
        if not entry["reconciled"]:
            print("Not reconciled: the pool was not read at both ends, so values are carried forward from the ledger.")


def pools(rows: Sequence[Json]) -> None:
    if not rows:
        print("No pool is indexed.")
    for number, row in enumerate(rows):
        token = token_of(row)
        heading(f"{chr(10) * bool(number)}{checksummed(row['pool'])} on {row['chain']}, to block {row['to_block']}")
        money = {"assets": "Assets", "volume": "Volume"}
        money |= {line: LINE_LABELS[line] for line in ("fee_income", "luck", "settlement_errors")}
        rates = {
            "fee_apr": "Fee APR",
            "realised_apr": "Realised APR",
            "realised_return": "Realised return",
            "worst_drawdown": "Worst drawdown",
        }
        lines = [[name, token.short(int(row[key]))] for key, name in money.items()]
        lines += [
            ["Bets", f"{row['bets']:,}"],
            ["Share price", row["share_price"] and f"{Decimal(row['share_price']):.6f}"],
        ]
        table(
            ["", ">"], [line for line in lines + [[name, percent(row[key])] for key, name in rates.items()] if line[1]]
        )


def holders(rows: Sequence[Json]) -> None:
    table(
        ["Pool", "Holder", "Value>", *(f"{LINE_LABELS[line]}>" for line in ("fee_income", "luck"))],
        (
            [checksummed(row["pool"])[:10], checksummed(row["holder"]) if row["holder"] else "dust, and the rest"]
            + [token_of(row).short(int(row[key])) for key in ("value", "fee_income", "luck")]
            for row in rows
        ),
    )


def explanation(report: Json) -> None:
    if not report["bets"] and not report["findings"]:
        print("This transaction holds no bet of a followed contract.")
    for bet in report["bets"]:
        token = token_of(bet)

        def shown(amount: str | None) -> str:
            return "" if amount is None else token.fixed(int(amount), token.decimals)  # noqa: B023

        heading(f"{bet['title']} on {report['chain']}, block {bet['block_number']}, log {bet['log_index']}")
        print(f"Status: {styled(bet['status'])}{', as ' + bet['reason'] if bet['reason'] else ''}")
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
                        _mark(r["due"], r["paid"]),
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
        print()
    for finding in report["findings"]:
        print(f"{styled(finding['severity'])}  {finding['kind']}: {finding['message']}")


def _mark(due: str | None, paid: str | None) -> str:
    return "differs" if due is not None and paid is not None and due != paid else ""


def incidents(rows: Sequence[Json]) -> None:
    if not rows:
        print("No incidents.")
    for row in rows:
        print(
            f"#{row['id']}  {styled(row['state'])}  {styled(row['severity'])}  {row['kind']}  since {row['opened_at']}"
        )
        sentence(row["summary"])
        for entry in row["notes"]:
            print(f"  {entry['time']} {entry['state']}{': ' + entry['note'] if entry['note'] else ''}")


def fairness(report: Json) -> None:
    def figures(row: Json) -> list[str]:
        interval = f"{percent(row['low'], 1)} to {percent(row['high'], 1)}"
        returns = [percent(row[key], 1) for key in ("observed_return", "expected_return")]
        return [f"{row['rounds']:,}", *returns, interval, "improbable" if row["improbable"] else ""]

    if not report["games"]:
        print("No rounds have been played.")
        return
    headers = ["Rounds>", "Observed>", "Expected>", "Usual range>", ""]
    heading("Return per round, before fees")
    table(["Chain", "Game", *headers], ([row["chain"], row["title"], *figures(row)] for row in report["games"]))
    heading("\nOutcomes")
    outcomes = [
        [g["title"], o["pays"], f"{o['seen']:,}", o["expected"]] for g in report["games"] for o in g["outcomes"]
    ]
    table(["Game", "Pays", "Seen>", "Expected>"], outcomes)
    heading("\nPlayers, by standard deviations above the expected return")
    table(["Player", *headers], ([checksummed(row["player"]), *figures(row)] for row in report["players"]))
