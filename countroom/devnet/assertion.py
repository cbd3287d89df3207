"""Runs `countroom try` on a node's whole history, and fails a test with what it finds."""

import json
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path
from typing import Any

import pytest

from countroom.devnet import configuration
from countroom.devnet.anvil import Anvil


def assert_settled_correctly(
    anvil: Anvil, contracts: str | Path, *, folder: Path, strict: bool = True, allow_unverifiable: bool = False
) -> dict[str, Any]:
    """Returns the command's JSON. Relative paths in TOML text start at `folder`, and in a file at the file.

    Unless it is `strict`, a bet may be `partial` or `pending`. `allow_unverifiable` accepts all of those too.
    """
    __tracebackhide__ = True
    if isinstance(contracts, Path) or "[" not in contracts:
        path = Path(contracts).resolve()
        contracts, folder = path.read_text("utf-8-sig"), path.parent
    if configuration.CHAIN not in tomllib.loads(contracts).get("chains", {}):
        contracts += "\n" + configuration.chain_table(anvil)

    # countroom resolves paths from the configuration file's folder, so the completed copy has to be there too.
    with tempfile.NamedTemporaryFile("w", dir=folder, prefix=".countroom-", suffix=".toml") as config:
        config.write(contracts)
        config.flush()
        command = [sys.executable, "-m", "countroom", "--config", config.name, "try", "--json", "--rpc", anvil.url]
        command += ["--last", str(anvil.block_number + 1)]
        if strict and not allow_unverifiable:
            command.append("--strict")
        verify = subprocess.run(command, capture_output=True, text=True)

    if verify.returncode == 2 and "Not every bet is" in verify.stderr:
        advice = "To accept bets that are partial or pending, pass strict=False, or for all allow_unverifiable=True."
        pytest.fail(f"{verify.stderr.strip()}\n{advice}")
    # Python also exits with 1 when it crashes, but then prints no report.
    if verify.returncode not in (0, 1) or not verify.stdout:
        pytest.fail(f"countroom could not verify the bets: {verify.stderr.strip()}")
    report: dict[str, Any] = json.loads(verify.stdout)
    if verify.returncode == 1:
        lines = [f"{f['kind']} in {f['tx_hash'] or f['block_number']}: {f['message']}" for f in report["findings"]]
        pytest.fail("\n".join(["Not every bet was settled correctly.", *lines]))
    if report["unverifiable"] and not allow_unverifiable:
        lines = [f"{count:,} unverifiable, as {reason}" for reason, count in report["unverifiable"].items()]
        pytest.fail(
            "\n".join(["Not every bet could be checked. To accept that, pass allow_unverifiable=True.", *lines])
        )
    return report
