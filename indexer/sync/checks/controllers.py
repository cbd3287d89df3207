"""Finds changes in the contracts that have power over a followed one: its beacon, its proxy's admin, and its links."""

import time
from collections.abc import Sequence
from functools import partial

from indexer.node.client import Node
from indexer.node.searches import Searcher
from indexer.node.steps import StepReader
from indexer.node.wire import address_bytes
from indexer.store import history
from indexer.sync.checks.check import Job, Occasional, Round
from indexer.sync.review import Reviewer, Suspicion, Unlogged
from indexer.sync.writer import Writer
from verifier.books.changes import CONTROLLER, OF_CONTROLLERS, controller_data
from verifier.books.contract import Contract
from verifier.evm.addresses import keccak, to_hex
from verifier.evm.evidence import Search, Seen

_SLOTS = {
    role: hex(int.from_bytes(keccak(f"eip1967.proxy.{name}".encode())) - 1)
    for role, name in {"beacon": "beacon", "proxy admin": "admin"}.items()
}
_SLOT_SECONDS = 6 * 3_600
"""The slots are read again after this long. A proxy logs a change of either, which is then a finding of its own."""

Powers = dict[bytes, tuple[Contract, str]]
"""This maps a controller's address to the contract that it has power over, and its role."""


class Controllers(Occasional):
    duty = "changes of control"

    def __init__(self, reader: StepReader) -> None:
        super().__init__(reader)
        self._of_proxies: Powers = {}
        self._read_at = float("-inf")

    def make_job(self, reviewer: Reviewer, round_: Round) -> Job | None:
        plan, segment = reviewer.writer.plan, reviewer.writer.segment
        links = {
            address: (contract, f"link {name}")
            for contract in reversed(plan.contracts)
            for name, address in contract.settings.links.items()
        }
        is_stale = time.monotonic() > self._read_at + _SLOT_SECONDS
        if not is_stale and not (links | self._of_proxies).keys() - plan.starts.keys():
            return None

        def job() -> Suspicion | None:
            if is_stale:
                self._of_proxies, self._read_at = _of_proxies(self._node, plan.contracts), time.monotonic()
            powers = {
                address: each for address, each in (self._of_proxies | links).items() if address not in plan.starts
            }
            firsts = {
                address: max(
                    contract.settings.start_block,
                    segment.first_block,
                    segment.audited.get(_key(address), (0, -1))[1] + 1,
                )
                for address, (contract, _) in powers.items()
            }
            blocks = range(min(firsts.values(), default=segment.indexed_block + 1), segment.indexed_block + 1)
            logs = Searcher(self._node).fetch(Search((OF_CONTROLLERS,)), sorted(powers), blocks) if blocks else None
            if logs is None:
                return None
            found = [log for log in logs if log.block_number >= firsts[log.address]]
            return Suspicion(report=partial(self._report, reviewer, powers, found, blocks[-1]))

        return job

    def _report(self, reviewer: Reviewer, powers: Powers, found: list[Seen], last_block: int, writer: Writer) -> None:
        unlogged = []
        for log in found:
            contract, role = powers[log.address]
            data = controller_data(role, log)
            stored = history.logs_of_block(writer.store.connection, writer.chain, log.block_number)
            if not any((each.tx_hash, each.data) == (log.tx_hash, data) for each in stored):
                header = self._node.header(log.block_number)
                unlogged.append(Unlogged(header, contract.address, CONTROLLER, data, unknown_tx=log.tx_hash))
        reviewer.review(Suspicion(unlogged=unlogged))
        writer.store.update(audited=writer.segment.audited | {_key(address): (0, last_block) for address in powers})


def _of_proxies(node: Node, contracts: Sequence[Contract]) -> Powers:
    """Reads each contract's beacon and proxy admin from the storage slots of ERC-1967."""
    places = [(contract, role) for contract in reversed(contracts) for role in _SLOTS]
    calls = [[to_hex(contract.address), _SLOTS[role], "latest"] for contract, role in places]
    words = zip(places, node.try_many("eth_getStorageAt", calls, str), strict=True)
    return {
        address_bytes(f"0x{word[-40:]}"): place for place, word in words if word and len(word) == 66 and int(word, 16)
    }


def _key(address: bytes) -> str:
    return f"control by {address.hex()}"
