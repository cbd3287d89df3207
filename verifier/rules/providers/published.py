"""The addresses that the providers publish, by chain id.

They are from smartcontractkit/documentation at 59e5cde, of 2026-08-21, and pyth-network/pyth-crosschain at 7c915eb,
of 2026-07-23.
"""

import json
from pathlib import Path

_LISTS = json.loads(Path(__file__).with_suffix(".json").read_bytes())
CHAINLINK, PYTH = (
    {int(chain): {bytes.fromhex(each[2:]) for each in addresses} for chain, addresses in _LISTS[name].items()}
    for name in ("chainlink", "pyth")
)
PYTH_PROVIDERS = {bytes.fromhex(each[2:]) for each in _LISTS["pyth_providers"]}
