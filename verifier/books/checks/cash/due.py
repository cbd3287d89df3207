"""A payment that a log says was made, and what the evidence made of it."""

from collections.abc import Iterable, Iterator, Sequence

from msgspec import Struct

from verifier.books.checks import DIFFERS, PASSED, Check, failed, unchecked
from verifier.books.contract import Contract
from verifier.books.faults import Fault, literal
from verifier.books.pairing import Placement
from verifier.evm.addresses import checksummed
from verifier.evm.logs import Log
from verifier.rules.payments import PAYMENT, PAYOUT, STAKE

CAPITAL = "assets"
"""The line of a pool's own business."""
NO_FEE_ADDRESS = unchecked("the address that its fee is due to is not known. Set `fee_recipient`")
KEPT_BACK = unchecked("none of it has been paid yet, as in a queue")
USUAL_RANDOMNESS_FEE = 10**16
"""A hundredth of a coin. So much may come in with a stake, unless `max_randomness_fee` says otherwise."""


class Due(Struct, gc=False, eq=False):
    """A payment that should be made between the house and one party."""

    contract: Contract
    log: Log
    currency: bytes
    line: str
    """STAKE, PAYOUT, PAYMENT, CAPITAL, or the name of a fee."""
    party: bytes | None
    """None for someone whom no log names."""
    amount: int
    """What the house pays. It is negative for what the house is paid."""
    pool: Contract | None = None
    placement: Placement | None = None
    """The bet whose cash check this is a part of."""
    part: int = 0
    """The bet's number among the bets of its log."""
    is_checked: bool = True
    """If this is false, the due is not judged, and only explains some of what its transaction moved."""
    leeway: int = 0
    """By how much it may be off, where the record that closed its bet fits another bet as well."""
    other_stake: int = 0
    """The largest stake of those other bets."""
    sender: bytes | None = None
    """Who is to pay it in the house's place. All that they send its party is then counted."""
    is_guess: bool = False
    """Whether its amount follows from today's rates alone. The cash can then bear it out, and cannot disprove it."""
    check: Check = PASSED
    moved: int | None = None
    """What really moved in place of `amount`, if the check failed."""

    @property
    def is_paid_in(self) -> bool:
        """Whether it is a stake or a payment that its party is to make."""
        return self.amount < 0 and self.line != CAPITAL

    @property
    def may_pass_stakes_on(self) -> bool:
        """Whether its game may be backed by a pool that is not followed."""
        return not self.pool and not self.contract.settings.complete

    @property
    def most_randomness_fee(self) -> int:
        if self.line != STAKE:
            return 0
        limit = self.contract.settings.max_randomness_fee
        return USUAL_RANDOMNESS_FEE if limit is None else limit


class Ruling(Struct, gc=False):
    """What the evidence says about a due that it does not bear out."""

    due: Due
    check: Check
    moved: int | None = None
    owed: tuple[str, bytes | None, int] | None = None
    """A line, an address, and how much too little it got, where that is not the due's own party and amount."""

    def apply(self) -> None:
        if self.due.is_guess and self.check.passed is False:
            self.check, self.moved, self.owed = DIFFERS, None, None
        self.due.check = self.due.check.and_also(self.check)
        if self.moved is not None:
            self.due.moved, self.owed = self.moved, (self.due.line, self.due.party, self.due.amount - self.moved)


def doubt(dues: Iterable[Due], why: Check | str) -> list[Ruling]:
    return [Ruling(due, unchecked(why) if isinstance(why, str) else why) for due in dues]


def blame(dues: Sequence[Due], owed: int, moved: int, more: str = "") -> Iterator[Ruling]:
    """Rules on dues in one direction whose sum is wrong. One fails, and those of other bets are left unchecked.

    `owed` and `moved` are sizes, whichever way the money goes. `more` is added to the finding's sentence.
    """
    missing = owed - moved
    culprit = next((due for due in dues if abs(due.amount) == missing), max(dues, key=lambda due: abs(due.amount)))
    line, loser = culprit.line, "pool"
    if line == STAKE:
        template, loser = "received {} for a stake of {}", "pool" if missing > 0 else "player"
    elif line == PAYOUT:
        template, loser = "sent the player {} where its event says {}", "player" if missing > 0 else "pool"
    elif line == PAYMENT and culprit.party:
        whom, is_in = checksummed(culprit.party), culprit.is_paid_in
        if is_in:
            template = f"received {{}} from {whom} where {{}} was due"
            loser = "pool" if missing > 0 else "sender"
        else:
            template = f"sent {{}} to {whom} where {{}} was due"
            loser = "receiver" if missing > 0 else "pool"
    else:
        whom = checksummed(culprit.party) if culprit.party else "others than the player"
        what = "" if line == CAPITAL else "in fees "
        template = f"sent {{}} {what}to {whom} where its event says {{}}"
        loser = "pool" if missing < 0 else "receiver" if line == CAPITAL else line
    fault = Fault(
        "transfer", template + literal(more), (moved, owed), {line: owed}, {line: moved}, {loser: abs(missing)}
    )
    size = abs(culprit.amount) - missing
    yield Ruling(culprit, failed(fault), -size if culprit.is_paid_in else size)
    others = [due for due in dues if due is not culprit and (due.placement is not culprit.placement)]
    yield from doubt(others, "it moved along with another that was wrong")
