"""An ABI in each form that tools and explorers save it in verifies the same bets."""

import json

import pytest

from tests.harness import run
from tests.own_casino import COIN_ABI, GAME, PLACED, SETTLED, inputs_of, toss, write_rule
from tests.scripted.chain import Chain
from tests.scripted.config import write_config

EVENTS = [
    {"anonymous": False, "inputs": inputs_of(declaration), "name": name, "type": "event"}
    for name, declaration in (("Placed", PLACED), ("Settled", SETTLED))
]
ABI = [{"inputs": [], "stateMutability": "nonpayable", "type": "constructor"}, *EVENTS, {"type": "receive"}]
OTHER = [{"anonymous": False, "inputs": [], "name": "Paused", "type": "event"}]
TYPESCRIPT = """\
import type { Abi } from 'viem'

// Generated. See [the docs].
export const coinAbi = [
  {
    type: 'event',
    anonymous: false,
    inputs: [
      { name: 'id', internalType: 'uint256', type: 'uint256', indexed: true },
      { name: 'player', type: 'address', indexed: false }, // Who placed it.
      { name: 'stake', type: 'uint256', indexed: false },
      { name: 'side', internalType: 'enum Coin.Side', type: 'uint8', indexed: false },
    ],
    name: 'Placed',
  },
  %s,
] as const satisfies Abi

export type CoinEvent = (typeof coinAbi)[number]
"""
SOLIDITY = f"""\
// SPDX-License-Identifier: MIT
pragma solidity ^0.8.20;

interface ICoin {{
    error TooLarge(uint256 stake);
    /// @notice This event Old(uint256 id) is gone.
    event Placed(
        uint indexed id,
        address player, // Who placed it.
        uint256 stake,
        uint8 side
    );
    {SETTLED};
    function bets(uint256[] calldata ids) external view returns (uint256[] memory);
}}
"""
FORMS = {
    "bare": json.dumps(ABI, indent=2),
    "with a byte-order mark and CRLF": "\ufeff" + json.dumps(ABI, indent=2).replace("\n", "\r\n"),
    "Foundry": json.dumps({"abi": ABI, "bytecode": {"object": "0x"}, "metadata": {"output": {"abi": ABI}}}),
    "Hardhat": json.dumps({"_format": "hh-sol-artifact-1", "contractName": "Coin", "abi": ABI, "bytecode": "0x"}),
    "Truffle": json.dumps({"contractName": "Coin", "abi": ABI, "metadata": json.dumps({"output": {"abi": ABI}})}),
    "Ape": json.dumps({"contractTypes": {"Token": {"abi": OTHER}, "Coin": {"abi": ABI}}}),
    "solc standard": json.dumps({"contracts": {"a.sol": {"Pausable": {"abi": OTHER}, "Coin": {"abi": ABI}}}}),
    "solc combined": json.dumps({"contracts": {"a.sol:Token": {"abi": OTHER}, "a.sol:Coin": {"abi": json.dumps(ABI)}}}),
    "solc --abi": f"\n======= Coin.sol:Coin =======\nContract JSON ABI\n{json.dumps(ABI)}\n",
    "solc --abi, of two": f"===== a.sol:Coin =====\n{json.dumps(ABI)}\n===== a.sol:Token =====\n{json.dumps(OTHER)}\n",
    "solc metadata": json.dumps({"compiler": {"version": "0.8.20"}, "output": {"abi": ABI}}),
    "Etherscan's getabi": json.dumps({"status": "1", "message": "OK", "result": json.dumps(ABI)}),
    "Etherscan's getsourcecode": json.dumps({"result": [{"SourceCode": "contract Coin {}", "ABI": json.dumps(ABI)}]}),
    "Python": f"ABI = {ABI!r}\n",
    "CommonJS": f"module.exports = {json.dumps(ABI)};\n",
    "TypeScript": TYPESCRIPT % json.dumps(EVENTS[1]),
    "signatures in JSON": json.dumps(["constructor(address owner)", *COIN_ABI]),
    "signatures in JavaScript": f"const abi = parseAbi([\n  '{PLACED}',\n  // The end.\n  '{SETTLED}',\n])\n",
    "a signature a line": "\n".join(COIN_ABI),
    "Solidity": SOLIDITY,
}


@pytest.fixture
def verify_with(tmp_path):
    chain = Chain()
    chain.deploy(GAME, "rules.py:Coin", check_transfers=False)
    toss(chain, 1)
    toss(chain, 2, result=0, payout=0)
    (tmp_path / "logs.json").write_text(json.dumps(chain.logs()))
    config = write_config(tmp_path / "countroom.toml", chain, [], "embedded")
    write_rule(tmp_path)

    def verify(text):
        (tmp_path / "Coin.json").write_bytes(text.encode())
        return run("--config", config, "verify", tmp_path / "logs.json")

    return verify


@pytest.mark.parametrize("form", FORMS)
def test_each_form_verifies_the_same_bets(verify_with, form):
    result = verify_with(FORMS[form])
    assert (result.err, result.out.splitlines()[:1]) == ("", ["2 bets: 2 verified. Findings: none."])


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("", "It begins: nothing"),
        (json.dumps(ABI)[:-40], "holds no event or function"),
        (json.dumps({"status": "0", "result": "Contract source code not verified"}), "source code not verified"),
        (json.dumps({"contracts": {"A": {"abi": ABI}, "B": {"abi": OTHER}}}), "several ABIs: A, B"),
        (json.dumps([{"type": "event", "name": "Placed", "inputs": [{"name": "id"}]}]), "lacks its name, its inputs"),
        (f"const a = {json.dumps(ABI)}\nconst b = {json.dumps(OTHER)}", "several ABIs: a, b"),
    ],
    ids=["empty", "cut short", "an explorer's refusal", "several", "no type", "several in JavaScript"],
)
def test_a_file_with_no_one_abi_is_refused_with_the_cause(verify_with, text, advice):
    result = verify_with(text)
    assert (result.status, "Coin.json" in result.err, advice in result.err) == (2, True, True), result.err
