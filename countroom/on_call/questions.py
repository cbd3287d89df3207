"""What the list of incidents can be asked."""

from dataclasses import dataclass
from typing import Annotated

from countroom.reports.parameters import Parameter


@dataclass(frozen=True, kw_only=True)
class Incidents:
    """List incidents, newest first."""

    state: Annotated[str | None, Parameter("live, open, acknowledged, resolved or retracted.")] = None
