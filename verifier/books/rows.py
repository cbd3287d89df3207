"""The rows that deriving gives, in the same terms for every game."""

from typing import TYPE_CHECKING

from msgspec import Struct

from verifier.books.checks import NO_CASH, NO_DRAW, NO_PAYOUT, PASSED, Check, status_of
from verifier.books.checks.judge import REFUNDED, Verdict
from verifier.books.contract import Contract
from verifier.books.findings import Finding
from verifier.books.memory import Checkpoint
from verifier.books.pairing import Placement
from verifier.evm.logs import Log, Position

if TYPE_CHECKING:
    from verifier.books.checks.cash.due import Due

_COLUMNS = {"lp", "protocol"}
"""These fees have columns of their own. Any other goes in `split`."""


class TurnRow(Struct):
    """Ties a log to a placement, so that recalling that bet after a restart handles this log again too."""

    block_number: int
    """The block in which the tie was made."""
    log: Position
    placement: Position
    is_outcome: bool = False


class UnusedDraw(Struct):
    """A delivery of randomness that did not close its bet. The fields are the columns of `unused_draws`."""

    block_number: int
    """The block in which this was noticed."""
    tx_hash: bytes
    drawn_in: int
    placed_block: int
    placed_tx_hash: bytes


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


class DebtRow(Struct):
    """The fields are the columns of `debts`."""

    block_number: int
    log_index: int
    part: int
    tx_hash: bytes
    contract: bytes
    address: bytes | None
    role: str
    currency: bytes
    amount: int
    """It is negative for a repayment."""
    findings: list[bytes]


class BetRow(Struct, gc=False):
    """All that is stored of a closed bet. Every field but `checks` is a column of `bets`."""

    block_number: int
    log_index: int
    part: int
    block_time: int
    tx_hash: bytes
    contract: bytes
    bet_id: int
    player: bytes | None
    currency: bytes | None
    rounds: int
    wagered: int
    has_due: bool
    paid: int
    lp_fee: int
    protocol_fee: int
    placed_block: int | None = None
    placed_log_index: int | None = None
    placed_part: int = 0
    paid_due: int | None = None
    """This and the next two are None where they are as booked."""
    lp_fee_due: int | None = None
    protocol_fee_due: int | None = None
    split: dict[str, list[int]] | None = None
    pool: bytes | None = None
    edge: int | None = None
    """What its pool expected from the odds alone."""
    status: str = ""
    draw_ok: bool | None = None
    amounts_ok: bool | None = None
    cash_ok: bool | None = None
    """Each check passed, failed, or was not made."""
    reason: str | None = None
    """Why the amounts are unchecked."""
    draw_reason: str | None = None
    cash_reason: str | None = None
    """Why the other two checks were not made. To keep rows short, the reasons of NO_DRAW and NO_CASH are left out."""
    arrived: int | None = None
    """What reached the player in place of `paid`, where the cash failed and the evidence shows that."""
    spread: int | None = None
    """This and the next three are set for a bet that a pool bears, and whose chances are known. See `Prospect`."""
    top_prize: int | None = None
    top_chance: float | None = None
    rounds_placed: int | None = None
    staked: int | None = None
    """This and the next are set only for a refund."""
    refunded: int | None = None
    checks: tuple[Check, Check, Check] = (PASSED, PASSED, PASSED)

    def conclude(self, draw: Check, amounts: Check, cash: Check) -> None:
        self.checks = draw, amounts, cash
        if amounts is NO_PAYOUT and cash.passed:
            amounts = PASSED
        self.status = status_of(draw, amounts, cash, is_refund=draw is REFUNDED)
        self.draw_ok, self.amounts_ok, self.cash_ok = draw.passed, amounts.passed, cash.passed
        self.reason = amounts.reason
        self.draw_reason = None if draw is NO_DRAW else draw.reason
        self.cash_reason = None if cash is NO_CASH else cash.reason


def bet_row(
    contract: Contract, log: Log, part: int, bet_id: int, player: bytes | None, currency: bytes | None, verdict: Verdict
) -> BetRow:
    """Returns a bet's row with its amounts. The caller fills in its placement, its pool and its checks."""
    booked, due = verdict.booked, verdict.due
    has_due = due is not None or (verdict.refunded is not None and verdict.amounts.passed is not None)
    row = BetRow(
        log.block_number,
        log.log_index,
        part,
        log.block_time,
        log.tx_hash,
        contract.address,
        bet_id,
        player,
        currency,
        verdict.rounds,
        verdict.wagered,
        has_due,
        *booked.booking(),
    )
    if verdict.refunded is not None:
        staked = verdict.bet.stake * verdict.bet.rounds if verdict.bet else 0
        row.staked = staked or None
        row.refunded = verdict.refunded if verdict.is_payout_known else None
    if due and due is not booked and verdict.amounts.passed is False:
        row.paid_due, row.lp_fee_due, row.protocol_fee_due = due.booking()
    owed = (due or booked).fees
    if not _COLUMNS.issuperset(owed) or (due is not booked and not _COLUMNS.issuperset(booked.fees)):
        names = [name for name in booked.fees | owed if name not in _COLUMNS]
        row.split = {name: [booked.fees.get(name, 0), owed.get(name, 0)] for name in names}
    return row


class ClosedBet(Struct, gc=False):
    """A row with all that led to it, for showing the working."""

    contract: Contract
    log: Log
    placement: Placement | None
    verdict: Verdict
    row: BetRow

    @property
    def part(self) -> int:
        return self.row.part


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


class Blindness(Struct, omit_defaults=True):
    """How much of what one contract pays goes unchecked."""

    run: int = 0
    """How many bets in a row the contract has paid with a check missing."""
    differences: dict[str, tuple[int, int, int]] = {}
    """Maps a currency, in hexadecimal, to how many bets differ from today's rates, and the sums over- and underpaid."""


class Batch(Struct):
    """All that one run of logs gives."""

    rows: list[BetRow] = []
    bets: list[ClosedBet] = []
    """There is one for each row if `Book.keeps_bets` is set, and otherwise none."""
    dues: "list[Due]" = []
    """What each log said should move. These too are kept only if `Book.keeps_bets` is set."""
    findings: list[Finding] = []
    opened: list[Placement] = []
    """The bets that were placed in this batch, and are still open at its end."""
    closed: list[Placement] = []
    """The bets that were placed before this batch, and closed in it."""
    turns: list[TurnRow] = []
    unused_draws: list[UnusedDraw] = []
    changes: list[ChangeRow] = []
    debts: list[DebtRow] = []
    rule_logs: list[Position] = []
    ledger: dict[tuple[bytes, bytes, Position], LedgerEntry] = {}
    """Entries are keyed by pool, currency and position, so that of one log's changes only the last is kept."""
    moves: list[ShareMove] = []
    missing_placements: list[tuple[int, int]] = []
    """Ranges of blocks in which to look again for bets that were settled but not seen."""
    disputed_blocks: set[int] = set()
    """The blocks whose rates a finding may depend on."""
    unsplit_fees: int = 0
    checkpoint: Checkpoint | None = None
    resting_tallies: list[tuple[float, bytes, bytes]] = []
    """The tallies that the checkpoint no longer holds, each as a rank, a player and the tally."""
    blindness: dict[bytes, Blindness] = {}
    """The new figures of each contract whose figures changed."""
