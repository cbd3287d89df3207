"""What the fairness report can be asked. The calculator's options are each game's own."""

from dataclasses import dataclass
from typing import Annotated

from countroom.reports.parameters import Chain, Parameter, Player


@dataclass(frozen=True, kw_only=True)
class Fairness:
    """Compare observed returns and outcomes with the expected ones, by game and player."""

    player: Player = None
    limit: Annotated[int, Parameter("List the N luckiest players.", "N", (0, 1_000))] = 20
    chain: Chain = None
