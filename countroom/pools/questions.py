"""What the reports about pools and fees can be asked."""

from dataclasses import dataclass
from typing import Annotated

from countroom.reports.parameters import Chain, Parameter, SummedPeriod
from countroom.reports.period import WHOLE


@dataclass(frozen=True, kw_only=True)
class Fees:
    """Sum stakes, payouts and fees per chain and currency, as booked and as due."""

    by: Annotated[list[str] | None, Parameter("Any of day, month, game and recipient, joined by commas.")] = None
    chain: Chain = None
    period: SummedPeriod = WHOLE


@dataclass(frozen=True, kw_only=True)
class Statement:
    """Show what one LP earned in a period: fees, luck and settlement errors, to the wei."""

    by: Annotated[str | None, Parameter("month or day: one roll-forward for each.")] = None
    chain: Chain = None
    period: SummedPeriod = WHOLE


@dataclass(frozen=True, kw_only=True)
class Pools:
    """Show each pool's assets, volume, fee APR beside realised return, worst drawdown, and what it could lose."""

    by: Annotated[str | None, Parameter("day or month: a history, with one row for each.")] = None
    chain: Chain = None
    period: SummedPeriod = WHOLE
