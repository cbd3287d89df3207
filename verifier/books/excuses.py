"""Law 3, that doubt has limits: each reason not to report something that looks wrong, and that reason's limit."""

from collections.abc import Hashable, Sequence

from msgspec import Struct
from msgspec.structs import replace

from verifier.books.archive import ClosedBets, EarlierBet
from verifier.books.book import Book
from verifier.books.checks import Check, unchecked
from verifier.books.checks.judge import Verdict
from verifier.books.contract import Contract
from verifier.books.look_back import LookBack, Pair
from verifier.books.pairing import OpenBets, Placement, split_key
from verifier.books.unread import UnreadLogs
from verifier.evm.logs import DAY, Log, Position
from verifier.rules import Bet, Game, Settlement
from verifier.rules.blueprint import marked_listeners

_PLACED_EARLIER = unchecked("it was, or may have been, placed outside the logs that were read")
CUT_GROUP = unchecked("other bets of its group were, or may have been, placed outside the logs that were read")
_UNLESS_SKIPPED = "unless a rate changed in the blocks that were skipped"


class Cause(Struct):
    """Why a closing record has no open bet. With no `excuse` it is a finding."""

    excuse: Check | None = None
    earlier: EarlierBet | None = None
    """An already closed bet with the same key, which the record may be closing a second time."""
    placed: Sequence[Bet] = ()
    """The bets from before the start that the record may close, if the earlier logs show all of their terms."""


class _Kept(Struct, omit_defaults=True):
    """What the excuses must remember. A gap clears it."""

    first_time: int | None = None
    """The time of the game's first record in this run of blocks."""
    numbering: tuple[int, int] | None = None
    """The first block number that the contract gave for a placement, and the block that it was really in."""
    placed_earlier: dict[str, int] = {}
    """Counts, by key, the closing records that have been put down to a bet from before the start."""
    have_rates_agreed: bool = False
    has_missed: bool = False
    """Keeps `OpenBets.has_missed` across restarts."""


class Excuses:
    """Decides whether one game's apparent fault may be due to logs or rates that we have not read."""

    def __init__(self, contract: Contract, game: Game, open_bets: OpenBets, book: Book, pair: Pair) -> None:
        self.unread = UnreadLogs(contract.address, book.memory)
        self.unknown_rates: str | None = None
        """Why its rates may be out of date, for as long as their history is still being read."""
        self.may_have_skipped_rates = False
        self._contract, self._book, self._context, self._open = contract, book, game._context, open_bets
        self._game = game
        self._seconds = game.longest_open_days * DAY
        self._look_back = LookBack(contract, book.source, pair)
        self._key = b"excuses:" + contract.address
        self._kept = book.memory.get(self._key, _Kept, _Kept())
        self._first_group_closed: Position | None = None
        self._closed, self._rows_indexed = ClosedBets(), 0

    def note_closed(self, placement: Placement, settlement: Settlement, verdict: Verdict, log: Log) -> None:
        kept = self._kept
        if kept.numbering is None and settlement.placed_at is not None:
            kept.numbering = settlement.placed_at, placement.log.block_number
        if self.may_have_skipped_rates and verdict.amounts.passed and verdict.booked.payout:
            kept.have_rates_agreed = True
        if placement.bet.group is not None and not self._first_group_closed:
            self._first_group_closed = log.position

    def note_time(self, log: Log) -> None:
        if self._kept.first_time is None:
            self._kept.first_time = log.block_time

    def finish_batch(self) -> None:
        self._closed, self._rows_indexed = ClosedBets(), 0
        self.unread.save()
        self._kept.has_missed |= self._open.has_missed
        if self._kept.first_time is not None:
            self._book.memory.put(self._key, self._kept)

    def for_verdict(self, placement: Placement, verdict: Verdict, log: Log, founder: Position | None) -> Check | None:
        """Returns the check that replaces the amounts check of a verdict that cannot be trusted, or else None.

        `founder` is the position of the first bet in this bet's group.
        """
        if founder and self._is_cut(placement.bet.group, founder, differs=not verdict.fits):
            return CUT_GROUP
        if verdict.fits:
            return None
        if unread := self.unread.bearing_on(placement, log, founder):
            return unchecked(unread.reason or "a log about it, or about its group, is outside the rules")
        if self.unknown_rates:
            return unchecked(self.unknown_rates)
        is_rate_in_doubt = self.may_have_skipped_rates and not self._kept.have_rates_agreed
        if is_rate_in_doubt and verdict.faults and self._is_soon_after(self._contract.settings.start_block, log):
            seen = verdict.faults[0]
            warning = replace(seen, kind="gap", template=f"{seen.template}, {_UNLESS_SKIPPED}", losses={})
            return unchecked(f"it is wrong, {_UNLESS_SKIPPED}", warning)
        return None

    def lacks_bets_of(self, group: Hashable) -> bool:
        """Whether some of the group's bets were, or may have been, placed where they could not be read."""
        return self._is_cut(group, self._context.log.position, differs=True) or self.unread.names(group)

    def _is_cut(self, group: Hashable, founder: Position, *, differs: bool) -> bool:
        """Whether the group has bets from before the first block that was read.

        If that is possible but not shown, the answer is yes only for a bet that `differs` from its rule.
        """
        if not self._book.source.is_gapless:  # A file may begin in the middle of its first groups.
            return differs and not (self._first_group_closed and self._first_group_closed < founder)
        if self._starts_at_deployment():
            return False
        if self._look_back.has_group(group, is_thorough=differs):
            return True
        return differs and self._may_be_from_unread_blocks(self._context.log)

    def for_unpaired(self, settlement: Settlement, log: Log) -> Cause:
        """Works out why a closing record has no open bet, and counts the excuse as used if there is one."""
        key, placed_at = settlement.key, settlement.placed_at
        if unread := self.unread.about(key):
            unread.has_excused = True
            return Cause(unread.check)
        earlier = self._earlier_bet(key, log)
        was_seen = bool(earlier and earlier.was_placed)
        if self.is_placed_earlier(settlement, log, was_key_seen=was_seen):
            self._kept.placed_earlier[repr(key)] = self._kept.placed_earlier.get(repr(key), 0) + 1
            return Cause(_PLACED_EARLIER, placed=() if was_seen else self._known_in_full(key))
        # A player can place several bets in a block. In one that was not read, they cannot be counted.
        may_be_unseen = not was_seen and (not earlier or placed_at is not None)
        if may_be_unseen and not self._would_have_seen(placed_at, log) and self._may_be_from_unread_blocks(log):
            return Cause(_PLACED_EARLIER)
        if not earlier and (unread := self.unread.about_any()):
            unread.has_excused = True
            return Cause(unread.check)
        return Cause(None, earlier)

    def is_placed_earlier(self, settlement: Settlement, log: Log, *, was_key_seen: bool) -> bool:
        """Whether the logs before the start show a bet with this record's key that has not been closed since.

        If a bet with that key was seen, the record is nearly always a plain fault. So the search, which delays the
        alert, is then made only near the start.
        """
        start_block, used = self._contract.settings.start_block, self._kept.placed_earlier.get(repr(settlement.key), 0)
        if not self._book.source.is_gapless or self._would_have_seen(settlement.placed_at, log):
            return False
        if was_key_seen and not self._is_soon_after(start_block, log):
            return False
        return self._look_back.open_with(settlement.key, used + 1) > used

    def _known_in_full(self, key: Hashable) -> list[Bet]:
        """Returns the bets with this key from before the start.

        It returns none if any of them may lack a rate, a turn or another bet of its group.
        """
        found = self._look_back.found_with(key)
        remembers = any(each.remembers for each in marked_listeners(self._game, self._game._binding))
        is_in_doubt = remembers or self._kept.has_missed or self._open.has_missed or key in self._open.by_key
        last_unread = self._look_back.last_unread_block or -1  # A bet from before a gap may have been closed in it.
        is_in_doubt = is_in_doubt or any(each.log.block_number <= last_unread for each in found)
        if is_in_doubt or any(each.flaw or each.outcome or each.bet.group is not None for each in found):
            return []
        return [each.bet for each in found]

    def own_block(self, placed_at: int | None, log: Log) -> int | None:
        """Returns `placed_at` if it is a block of this chain. On Arbitrum, `block.number` is another chain's."""
        numbering = self._kept.numbering
        is_own = placed_at is not None and placed_at <= log.block_number and (not numbering or len(set(numbering)) == 1)
        return placed_at if is_own else None

    def _would_have_seen(self, placed_at: int | None, log: Log) -> bool:
        """Whether the bet must have been placed within the blocks that were read."""
        if not self._book.source.is_gapless:
            return False
        numbering, block = self._kept.numbering, self.own_block(placed_at, log)
        if placed_at is not None and numbering and placed_at > numbering[0]:
            return True
        return (block is not None and block >= self._contract.settings.start_block) or self._starts_at_deployment()

    def _starts_at_deployment(self) -> bool:
        return self._book.source.starts_at_deployment(self._contract.address, self._contract.settings.start_block)

    def _may_be_from_unread_blocks(self, log: Log) -> bool:
        if not self._book.source.is_gapless:
            return True
        block = self._look_back.last_unread_block
        return block is not None and self._is_soon_after(block + 1, log)

    def _is_soon_after(self, block_number: int, log: Log) -> bool:
        """Whether a bet from this block could still be open at the log.

        If the node has dropped the block, the time of the game's first record stands in for the block's time.
        """
        time = self._context.time_of(block_number) or self._kept.first_time
        return log.block_time <= (time or log.block_time) + self._seconds

    def _earlier_bet(self, key: Hashable, log: Log) -> EarlierBet | None:
        """Finds a closed bet with this key.

        This batch's rows are indexed on demand, as honest contracts never need it.
        """
        (bet_id, player), rows = split_key(key), self._book.batch.rows
        self._closed.add(rows[self._rows_indexed :])
        self._rows_indexed = len(rows)
        recent = self._closed.find(self._contract, bet_id, player)
        if recent and recent.was_placed:
            return recent
        return self._book.archive.earlier_bet(self._contract, bet_id, player, log) or recent
