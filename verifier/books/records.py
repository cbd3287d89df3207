"""What is derived from logs, in the same terms for every game."""

from collections.abc import Sequence
from hashlib import blake2b
from typing import Any

from msgspec import Struct

from verifier.books.verdict import SEVERITY, Fault, Verdict
from verifier.evm.logs import Log, Position
from verifier.evm.tokens import Token
from verifier.rules import Bet
from verifier.rules.blueprint import Blueprint
from verifier.settings import ContractSettings

_COLUMNS = {"lp", "protocol"}
"""The fees that need no `split`."""
CASH_FAILED = "failed"
BetPlace = tuple[int, int, int]
"""A log's position, and which of that log's bets is meant."""


class Contract(Struct, frozen=True):
    address: bytes
    title: str
    settings: ContractSettings
    blueprint: Blueprint

    @staticmethod
    def of(settings: ContractSettings, blueprint: Blueprint) -> "Contract":
        return Contract(
            settings.address, settings.name or blueprint.rule.title or blueprint.rule.__name__, settings, blueprint
        )

    @property
    def with_links(self) -> tuple[bytes, ...]:
        """Its own address, and those of the contracts that its rule links."""
        return self.address, *self.settings.links.values()

    def starting_at(self, block_number: int) -> "Contract":
        return Contract.of(self.settings.model_copy(update={"start_block": block_number}), self.blueprint)


class Placement(Struct, gc=False):
    """An open bet."""

    contract: Contract
    log: Log
    part: int
    bet: Bet
    reason: str | None = None
    """Why it cannot be checked. Its player and currency may then be None."""
    fault: Fault | None = None
    """What was wrong with it already, for its settlement to answer for."""
    twin: Bet | None = None
    """The same bet by the other value of a rate that changed in its block."""
    has_rival: bool = False
    """Another bet with other terms has had the same key, so a settlement could be either's."""
    shadows: tuple[Bet, ...] = ()
    """Rivals that were closed, perhaps by this bet's settlement."""
    rivals: Sequence[Bet] = ()
    """Those that were still open when it was closed."""
    outcome: Verdict | None = None
    """Of a win that waits for its claim."""
    cash: str | None = None
    """Why its cash has not passed so far: CASH_FAILED, or a reason that it is unchecked."""
    is_closed: bool = False
    shares_draw: bool = False
    """With an earlier bet of its group, so that it is no new test of the contract's fairness."""
    shares_own_draw: bool = False
    """With an earlier bet of its own player, so that it is none of theirs either."""
    missed: str | None = None
    """Why a log that may have been about it was lost. If it then seems wrong, it is only unverifiable."""

    @property
    def place(self) -> BetPlace:
        return self.log.block_number, self.log.log_index, self.part

    @property
    def staked(self) -> int:
        """For all rounds, played or not."""
        return self.bet.stake * self.bet.rounds


class TurnRow(Struct):
    """A further log that an open bet depends on."""

    block_number: int
    """In which that became so."""
    log: Position
    placement: Position
    is_outcome: bool = False


class ChangeRow(Struct):
    noticed_at: Position
    """A getter's change is noticed at a later log."""
    part: int
    block_number: int
    log_index: int
    block_time: int
    tx_hash: bytes | None
    contract: bytes
    kind: str
    name: str
    old: str | None
    new: str | None


class BetRow(Struct, gc=False):
    """All that is stored of a bet. But for the last, the fields are the columns of `bets`."""

    block_number: int
    log_index: int
    part: int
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
    placed_part: int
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
    draw_ok: bool | None
    amounts_ok: bool | None
    cash_ok: bool | None
    """Each check passed, failed, or was not made."""
    edge: int | None
    has_finding: bool


class ClosedBet(Struct, gc=False):
    """A settlement or refund, with its placement if that is known."""

    contract: Contract
    log: Log
    part: int
    bet_id: int
    player: bytes | None
    currency: bytes | None
    placement: Placement | None
    verdict: Verdict
    edge: int | None = None
    """What its pool expected from the odds alone."""

    def row(self, status: str, pool: bytes | None) -> BetRow:
        log, placement, verdict = self.log, self.placement, self.verdict
        booked, due = verdict.booked, verdict.due
        paid, lp_fee, protocol_fee = booked.booking()
        paid_due, lp_fee_due, protocol_fee_due = due.booking() if due and verdict.faults else (None, None, None)
        split = None
        owed = (due or booked).fees
        if not _COLUMNS.issuperset(owed) or (due is not booked and not _COLUMNS.issuperset(booked.fees)):
            names = [name for name in booked.fees | owed if name not in _COLUMNS]
            split = {name: [booked.fees.get(name, 0), owed.get(name, 0)] for name in names}
        checks = verdict.checks if verdict.faults else (not verdict.undrawn or None, not verdict.reason or None, None)
        return BetRow(
            log.block_number,
            log.log_index,
            self.part,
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
            placement.part if placement else 0,
            verdict.rounds,
            verdict.wagered,
            due is not None,
            paid,
            lp_fee,
            protocol_fee,
            paid_due,
            lp_fee_due,
            protocol_fee_due,
            split,
            *checks,
            self.edge,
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
    part: int = 0,
) -> Finding:
    """The id depends only on where and what, so that deriving again pages nobody twice."""
    block = log.block_hash or log.block_number.to_bytes(32)  # A file may give no hashes.
    identity = f"{chain_id}/{block.hex()}/{log.log_index}/{contract.address.hex()}/{fault.kind}"
    identity += f"/{part}" if part else ""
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
    currency: bytes


class Checkpoint(Struct):
    entries: dict[bytes, bytes]
    is_whole: bool


class Batch(Struct):
    """All that one run of logs gives."""

    rows: list[BetRow] = []
    bets: list[ClosedBet] = []
    """One for each row, if the book keeps them."""
    claims: list[Any] = []
    """Of cash, likewise."""
    findings: list[Finding] = []
    opened: list[Placement] = []
    """Placed in this batch, and still open at its end."""
    closed: list[Placement] = []
    """Placed before this batch."""
    turns: list[TurnRow] = []
    changes: list[ChangeRow] = []
    rule_logs: list[Position] = []
    ledger: dict[tuple[bytes, bytes, Position], LedgerEntry] = {}
    """By pool, currency and position, as one log can change a ledger several times."""
    moves: list[ShareMove] = []
    missing_placements: list[tuple[int, int]] = []
    """Ranges of blocks in which to look again for bets that were settled but not seen."""
    unsplit_fees: int = 0
    checkpoint: Checkpoint | None = None
    resting_tallies: list[tuple[float, bytes, bytes]] = []
    """Those that the checkpoint no longer holds: each with its rank and its player."""
    unverifiable_runs: dict[bytes, int] = {}
    """By contract, for those whose run of unverifiable bets changed."""
