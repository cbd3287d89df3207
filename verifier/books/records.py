"""What is derived from logs, in the same terms for every protocol."""

from hashlib import blake2b
from typing import Any

from msgspec import Struct

from verifier.books.verdict import SEVERITY, Fault, Verdict
from verifier.evm.logs import Log, Position
from verifier.evm.tokens import Token
from verifier.settings import ContractSettings


class Contract(Struct, frozen=True):
    address: bytes
    title: str
    settings: ContractSettings


class Placement(Struct, gc=False):
    contract: Contract
    log: Log
    bet_id: int
    player: bytes
    currency: bytes
    staked: int
    """For all rounds, played or not."""
    terms: Any
    """The protocol's own."""
    is_ambiguous: bool = False
    """Another bet with other terms has the same id, so a settlement could be either's."""


class BetRow(Struct, gc=False):
    """All that is stored of a bet. But for the last, the fields are the columns of `bets`."""

    block_number: int
    log_index: int
    block_time: int
    tx_hash: bytes
    contract: bytes
    bet_id: int
    player: bytes | None
    currency: bytes | None
    pool: bytes | None
    status: str
    reason: str | None
    placed_block: int | None
    placed_log_index: int | None
    is_ambiguous: bool
    rounds: int
    wagered: int
    has_due: bool
    paid: int
    lp_fee: int
    protocol_fee: int
    paid_due: int | None
    """This and the next two are None where they are as booked."""
    lp_fee_due: int | None
    protocol_fee_due: int | None
    split: dict[str, list[int]] | None
    has_finding: bool


class Bet(Struct, gc=False):
    """A settlement or refund, with its placement if that is known."""

    contract: Contract
    log: Log
    bet_id: int
    player: bytes | None
    currency: bytes | None
    placement: Placement | None
    verdict: Verdict

    def row(self, status: str, pool: bytes | None) -> BetRow:
        log, placement, verdict = self.log, self.placement, self.verdict
        booked, due = verdict.booked, verdict.due
        paid, lp_fee, protocol_fee = booked.booking()
        paid_due, lp_fee_due, protocol_fee_due = due.booking() if due and verdict.faults else (None, None, None)
        split = None
        if "protocol" not in booked.fees:
            owed = (due or booked).fees
            split = {name: [booked.fees.get(name, 0), owed.get(name, 0)] for name in booked.fees | owed if name != "lp"}
        return BetRow(
            log.block_number,
            log.log_index,
            log.block_time,
            log.tx_hash,
            self.contract.address,
            self.bet_id,
            self.player,
            self.currency,
            pool,
            status,
            verdict.reason,
            placement.log.block_number if placement else None,
            placement.log.log_index if placement else None,
            placement is not None and placement.is_ambiguous,
            verdict.rounds,
            verdict.wagered,
            due is not None,
            paid,
            lp_fee,
            protocol_fee,
            paid_due,
            lp_fee_due,
            protocol_fee_due,
            split or None,
            bool(verdict.faults),
        )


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


def finding(
    chain_id: int,
    contract: Contract,
    log: Log,
    fault: Fault,
    player: bytes | None,
    currency: bytes | None,
    token: Token,
) -> Finding:
    """The id depends only on where and what, so that deriving again pages nobody twice."""
    identity = f"{chain_id}/{log.block_hash.hex()}/{log.log_index}/{contract.address.hex()}/{fault.kind}"
    is_doubtful = fault.kind == "pool_balance" and not contract.settings.complete
    return Finding(
        blake2b(identity.encode(), digest_size=12).digest(),
        contract,
        log.block_number,
        log.log_index,
        log.block_time,
        log.tx_hash or None,
        player,
        currency,
        "warning" if is_doubtful else SEVERITY[fault.kind],
        fault,
        fault.message(contract.title, token),
    )


class LedgerEntry(Struct):
    pool: bytes
    currency: bytes
    position: Position
    block_time: int
    assets: int
    books: bytes
    """The Ledger, as JSON."""


class ShareMove(Struct):
    pool: bytes
    holder: bytes
    position: Position
    shares: int
    line: str | None
    value: int


class Checkpoint(Struct):
    entries: dict[bytes, bytes]
    is_whole: bool


class Batch(Struct):
    """All that one run of logs gives."""

    rows: list[BetRow] = []
    bets: list[Bet] = []
    """One for each row, if the book keeps them."""
    findings: list[Finding] = []
    opened: list[Placement] = []
    """Placed in this batch, and still open at its end."""
    closed: list[Placement] = []
    """Placed before this batch."""
    rule_logs: list[Log] = []
    ledger: list[LedgerEntry] = []
    moves: list[ShareMove] = []
    missing_placements: list[tuple[int, int]] = []
    """Ranges of blocks in which to look again for bets that were settled but not seen."""
    checkpoint: Checkpoint | None = None
    unverifiable_runs: dict[bytes, int] = {}
    """By contract, for those whose run of unverifiable bets changed."""
