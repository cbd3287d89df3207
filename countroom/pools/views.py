"""Fees, statements and pools."""

from collections import Counter
from collections.abc import Sequence
from decimal import Decimal
from pathlib import PurePath

from countroom.cli.figures import percent
from countroom.cli.output import heading, table
from countroom.pools.lines import LINE_LABELS, LINE_SIGNS, LOSS, LOSS_LABEL, by_pool
from countroom.pools.wording import loss_note, whole_price, whole_shares, why_empty
from countroom.reports.shapes import Json, token_of
from countroom.reports.wording import readable_time
from verifier.evm.addresses import checksummed

_POOL_AMOUNTS = {"assets": "Assets", "volume": "Volume"} | {
    line: LINE_LABELS[line] for line in ("fee_income", "luck", "settlement_errors")
}
_RISKS = {
    "largest_payout": "Most that a recent bet could win, of assets",
    "bad_month": "Fall that one month in 100 exceeds",
}


def fees(rows: Sequence[Json], by: Sequence[str] = ()) -> None:
    if not rows:
        print("No settled bets in this period. Blocks that are not yet final count only with --include-unfinalized.")
    sums = {"wagered": "Wagered", "paid": "Paid", "lp_fee": "LP fee", "protocol_fee": "Protocol fee"}
    groups: dict[tuple[str, str], list[Json]] = {}
    for row in rows:
        groups.setdefault((row["chain"], row["currency"]), []).append(row)
    for number, ((chain, currency), group) in enumerate(groups.items()):
        token = token_of(group[0])
        group = [row | {"game": PurePath(row["game"]).name} if "game" in by else row for row in group]
        blank_line = "\n" if number else ""
        heading(f"{blank_line}{chain}, in {token.symbol}{'' if currency else ' of an unknown currency'}")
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
        shares: Counter[str] = Counter()
        for row in group:
            shares.update({name: int(fee) for name, fee in row["recipients"].items() if name != "lp"})
        if shares.keys() - {"protocol"}:
            named = ", ".join(f"{name} {token.fixed(fee, 4)}" for name, fee in shares.items())
            print(f"The protocol fee went to: {named}.")
        if unverified := sum(row["unverified_bets"] or 0 for row in group):
            print(f"{unverified:,} of these bets could not be verified, and count as booked.")


def statement(report: Json) -> None:
    heading(f"Statement for {checksummed(report['address'])}")
    for gap in report["missing"]:
        print(gap["message"])
    if not report["pools"]:
        print(why_empty(report))
    for entry in report["pools"]:
        token = token_of(entry)
        when = f"{entry['period']}, " if entry["period"] else ""
        blocks = f"blocks {entry['from_block']} to {entry['to_block']}"
        if entry["from_block"] > entry["to_block"]:
            blocks = f"with no change since block {entry['to_block']}"
        print(f"\nPool {checksummed(entry['pool'])} on {entry['chain']}, {when}{blocks}")
        rate = f", a return of {percent(entry['return'])}" if entry["return"] else ""
        dates = f"{readable_time(entry['from_time'])} to {readable_time(entry['to_time'])}"
        heading(f"Gain {token.exact(int(entry['gain']))} {token.symbol}{rate}, from {dates}")
        if warning := loss_note(entry):
            print(warning)
        cells = []
        for line, label in LINE_LABELS.items():
            cells.append([f"{LINE_SIGNS[line]} {label}".lstrip(), token.fixed(int(entry[line]), token.decimals)])
            if line == "other" and int(entry[LOSS] or 0):
                cells.append([f"    {LOSS_LABEL}", token.fixed(int(entry[LOSS]), token.decimals)])
        table(["", f"{token.symbol}>"], cells)
        print(f"Closing shares {whole_shares(entry['closing_shares'], entry)}. Rules {entry['rules']}.")
        print(f"Last block {entry['to_block_hash'] or 'of unknown hash'}{'' if entry['final'] else ', not yet final'}.")
        if not entry["reconciled"]:
            print("Not reconciled: the pool was not read at both ends, so values are carried forward from the ledger.")


def pools(rows: Sequence[Json]) -> None:
    if not rows:
        print("No pool is indexed in this period.")
    for number, row in enumerate(rows):
        token = token_of(row)
        blank_line = "\n" if number else ""
        heading(f"{blank_line}{checksummed(row['pool'])} on {row['chain']}, to block {row['to_block']}")
        if "from_time" in row:
            print(f"From {readable_time(row['from_time'])} to {readable_time(row['to_time'])}")
        rates = {
            "fee_apr": "Fee APR",
            "realised_apr": "Realised APR",
            "realised_return": "Realised return",
            "worst_drawdown": "Worst drawdown",
        }
        lines = [[name, token.short(int(row[key]))] for key, name in _POOL_AMOUNTS.items()]
        lines += [
            ["Bets", f"{row['bets']:,}"],
            ["Share price", _price(row)],
        ]
        lines += [[name, percent(row[key])] for key, name in rates.items()]
        lines += [[name, percent(row["risk"][key])] for key, name in _RISKS.items()]
        table(["", ">"], [line for line in lines if line[1]])
        if loss := int(row[LOSS]):
            print(f"Loss: {token.short(-loss)} left the pool that no bet or withdrawal explains, as in a theft.")


def _price(row: Json) -> str:
    price = whole_price(row["share_price"], row)
    return f"{Decimal(price):,.6f}" if price else ""


def pool_history(rows: Sequence[Json]) -> None:
    if not rows:
        print("No pool is indexed in this period.")
    for number, ((chain, pool, _), own) in enumerate(by_pool(list(rows)).items()):
        token = token_of(own[0])
        blank_line = "\n" if number else ""
        heading(f"{blank_line}{checksummed(pool)} on {chain}, in {token.symbol}")
        table(
            ["", "Bets>", *(f"{name}>" for name in _POOL_AMOUNTS.values()), "Share price>", "Fee APR>", "Return>"],
            (
                [
                    row["period"],
                    f"{row['bets']:,}",
                    *(token.fixed(int(row[key]), 4) for key in _POOL_AMOUNTS),
                    _price(row),
                    percent(row["fee_apr"]),
                    percent(row["realised_return"]),
                ]
                for row in own
            ),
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
