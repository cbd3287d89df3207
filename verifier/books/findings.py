"""A finding: a fault, with the contract and the log that it is about."""

from hashlib import blake2b
from typing import Any

from msgspec import Struct

from verifier.books.contract import Contract
from verifier.books.faults import Fault
from verifier.evm.logs import Log


class Finding(Struct):
    id: bytes
    contract: Contract
    block_number: int
    log_index: int
    block_time: int
    tx_hash: bytes | None
    player: bytes | None
    currency: bytes | None
    severity: str
    fault: Fault
    message: str

    def row(self) -> dict[str, Any]:
        return {
            "id": self.id,
            "block_number": self.block_number,
            "log_index": self.log_index,
            "block_time": self.block_time,
            "tx_hash": self.tx_hash,
            "contract": self.contract.address,
            "game": self.contract.settings.kind,
            "player": self.player,
            "currency": self.currency,
            "kind": self.fault.kind,
            "severity": self.severity,
            "expected": self.fault.expected,
            "actual": self.fault.actual,
            "losses": self.fault.losses,
            "message": self.message,
        }


def finding_id(chain_id: int, contract: bytes, log: Log, kind: str, part: int = 0, repeat: int = 0) -> bytes:
    """Returns an id that depends only on where and what the fault is, so that deriving again pages nobody twice.

    `part` tells apart the bets of one log, and `repeat` counts the earlier findings of this kind about the same bet.
    """
    block = log.block_hash or log.block_number.to_bytes(32)  # A file may give no hashes.
    identity = f"{chain_id}/{block.hex()}/{log.log_index}/{contract.hex()}/{kind}"
    identity += f"/{part}" if part else ""
    identity += f"#{repeat}" if repeat else ""
    return blake2b(identity.encode(), digest_size=12).digest()
