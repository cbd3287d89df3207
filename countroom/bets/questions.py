"""What the reports about bets can be asked."""

from dataclasses import dataclass
from typing import Annotated

from countroom.reports.parameters import Chain, Contract, Game, Incident, ListedPeriod, Parameter, Player
from countroom.reports.period import WHOLE


@dataclass(frozen=True, kw_only=True)
class Bets:
    """List bets with their three checks, in the order of the chain."""

    player: Player = None
    game: Game = None
    contract: Contract = None
    status: Annotated[str | None, Parameter("verified, partial, mismatched, unverifiable, pending or refunded.")] = None
    unchecked: Annotated[str | None, Parameter("Only those that lack this check: draw, amounts or cash.", "CHECK")] = (
        None
    )
    reason: Annotated[str | None, Parameter("Only those that lack a check for this reason, as `status` words it.")] = (
        None
    )
    chain: Chain = None
    period: ListedPeriod = WHOLE
    newest_first: Annotated[bool, Parameter("Begin with each chain's latest.")] = False


@dataclass(frozen=True, kw_only=True)
class Findings:
    """List discrepancies, in the order of the chain."""

    kind: Annotated[str | None, Parameter("Such as multiplier, or stuck.")] = None
    severity: Annotated[str | None, Parameter("info, warning or critical.")] = None
    game: Game = None
    player: Player = None
    contract: Contract = None
    incident: Incident = None
    chain: Chain = None
    period: ListedPeriod = WHOLE


@dataclass(frozen=True, kw_only=True)
class Changes:
    """List each change of a rate, table, owner, role, coordinator or implementation, with its old and new value."""

    kind: Annotated[str | None, Parameter("rate, table, owner, role, coordinator or implementation.")] = None
    contract: Contract = None
    chain: Chain = None
    period: ListedPeriod = WHOLE


@dataclass(frozen=True, kw_only=True)
class Owed:
    """List who is still owed what: one row for each address and currency."""

    incident: Incident = None
    player: Annotated[str | None, Parameter("Only this creditor.", "ADDRESS")] = None
    chain: Chain = None
