"""pytest fixtures: a local chain, the reference casino, and a check that contracts settle correctly.

pytest loads this module in every project that has countroom installed, so the fixtures import what they need.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from web3 import Web3

    from countroom.devnet.anvil import Anvil
    from countroom.devnet.casino import Casino


@pytest.fixture
def anvil() -> Iterator[Anvil]:
    """A fresh anvil node with unlocked accounts, at `anvil.url`."""
    from countroom.devnet.anvil import Anvil

    with Anvil() as node:
        yield node


@pytest.fixture
def web3(anvil: Anvil) -> Web3:
    """A web3.py client that is connected to `anvil`, with its first account as the default."""
    return anvil.web3


@pytest.fixture
def casino(anvil: Anvil) -> Casino:
    """The reference games and their funded pools, deployed on `anvil`."""
    from countroom.devnet.casino import Casino

    return Casino.deploy(anvil)


@pytest.fixture
def assert_settled_correctly(anvil: Anvil, request: pytest.FixtureRequest) -> Callable[..., dict[str, Any]]:
    """Verifies every bet on `anvil`, given `[[contracts]]` tables as TOML or the path of a configuration file."""
    from countroom.devnet.assertion import assert_settled_correctly

    return partial(assert_settled_correctly, anvil, folder=request.config.rootpath)
