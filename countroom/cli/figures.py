"""Numbers that several views show."""

from decimal import Decimal

from countroom.cli.output import styled


def percent(ratio: str | None, places: int = 2) -> str:
    return "" if ratio is None else f"{Decimal(ratio):,.{places}%}"


def check_counts(checks: dict[str, dict[str, int]]) -> list[str]:
    return [
        f"  {check:8}" + ", ".join(f"{count:,} {styled(result)}" for result, count in tally.items() if count)
        for check, tally in checks.items()
        if any(tally.values())
    ]


def bet_counts(bets: dict[str, int]) -> str:
    counts = ", ".join(f"{count:,} {styled(name)}" for name, count in bets.items() if count)
    total = sum(bets.values())
    return f"{total:,} {'bet' if total == 1 else 'bets'}: {counts}" if counts else "No bets"
