"""Checks that nobody acts on a known result: finds when each result became known, and what any later move gained."""

from msgspec import Struct
from msgspec.structs import replace

from verifier.books.book import Book
from verifier.books.changes import Changes
from verifier.books.checks import failed
from verifier.books.checks.judge import Judge, Verdict
from verifier.books.contract import Contract
from verifier.books.early_moves import EarlyMoves, Move
from verifier.books.faults import Fault, wrong_payout
from verifier.books.pairing import OpenBets, Placement
from verifier.books.pools.book import PoolBook
from verifier.books.pools.pools import Pools
from verifier.books.pools.prospect import prospect_of
from verifier.books.rows import BetRow, UnusedDraw
from verifier.evm.addresses import checksummed
from verifier.evm.evidence import Kind, Question
from verifier.evm.logs import Header, Log, moment_in
from verifier.randomness.draws import Draws, Fulfilment
from verifier.rules import Bet, Game
from verifier.rules.randomness import Seed, seed_of

_EXPIRED = "Its seed block's hash had expired: after 256 blocks a contract reads zero, and a player can wait for that."


class _Late(Struct):
    """A move that came when a bet's result could be known."""

    log: Log
    fair: Verdict
    """How the bet would have been settled without it."""
    seed: Seed


class Timing:
    """Reports one game's bets, turns, refunds and changes of rate that came when a result could be known."""

    def __init__(
        self,
        game: Game,
        judge: Judge,
        open_bets: OpenBets,
        *,
        contract: Contract,
        draws: Draws | None,
        pools: Pools,
        changes: Changes,
        book: Book,
    ) -> None:
        self._contract, self._game, self._judge, self._open = contract, game, judge, open_bets
        self._draws, self._pools, self._book, self._context = draws, pools, book, game._context
        self.has_draw = contract.blueprint.defines("draw")
        self._early_moves, self._changes = EarlyMoves(book), changes
        self._before_rates: dict[Placement, _Late] = {}

    # Moves that touch the bet.

    def check_result(self, placement: Placement, verdict: Verdict, log: Log) -> None:
        """Fails the draw of a bet that was placed or changed when its result was known, and gained by that."""
        seed, bet = seed_of(verdict.bet), placement.bet
        if seed and seed.tx_hash not in (b"", log.tx_hash):
            self._note_unused(placement, seed.tx_hash, seed.public[0], log.block_number)
        if verdict.draw.faults and seed and seed.has_expired(log.block_number):
            verdict.draw = failed(*(replace(fault, caveat=_EXPIRED) for fault in verdict.draw.faults))
        if not verdict.due or verdict.draw.faults:
            return None
        gain = _net(verdict)
        is_delivered_here = seed and seed.tx_hash == log.tx_hash
        is_instant = placement.log.tx_hash == log.tx_hash and not is_delivered_here
        if gain > 0 and seed and seed.public < placement.log.position:
            who = checksummed(bet.player)
            words = f"took a bet from {who} whose result had been public since block {seed.public[0]}, and it gained"
            verdict.draw = failed(Fault("timing", f"{words} {{}}", (gain,), losses={"pool": gain}))
        elif gain > 0 and is_instant and self._could_revert(placement):
            who = checksummed(bet.player)
            words = f"let {who} stake and win {{}} in one transaction, through a contract that could revert a loss"
            verdict.draw = failed(Fault("timing", words, (gain,), losses={"pool": gain}))
        elif (late := self._late_change(placement, seed, log)) and (gain := gain - _net(late.fair)):
            if late.seed.public > late.log.position:
                return self._sum_for_both(placement, late, gain, "changing bets or their rates", log)
            who = checksummed(bet.player)
            words = f"changed a bet of {who}, or its rates, in block {late.log.block_number}, after its result was"
            words += f" public in block {late.seed.public[0]}, and so paid {{}} where {{}} was due"
            verdict.draw = failed(wrong_payout("timing", words, verdict.due.payout, verdict.due.payout - gain))
        return None

    def _could_revert(self, placement: Placement) -> bool:
        """Whether the bet came through a contract of the player's, or one they called, which could revert a loss."""
        log, player, ask = placement.log, placement.bet.player, self._context.ask
        reply = placement.bet.charged != 0 and ask(Question(Kind.TRANSACTION, log.tx_hash, log.block_number))
        if not reply or (receiver := reply[20:40]) in self._contract.with_links or receiver in self._pools.addresses:
            return False
        return player in (reply[:20], receiver) or bool(ask(Question(Kind.CODE, player, log.block_number)))

    def before_change_of_rate(self, log: Log) -> None:
        """Notes how each open bet whose result can be known would be settled now, before this log changes a rate."""
        for placement in self._open if self.has_draw else ():
            if (
                not placement.flaw
                and placement not in self._before_rates
                and (late := self._if_late(log, placement.bet))
            ):
                self._before_rates[placement] = late

    def _late_change(self, placement: Placement, seed: Seed | None, log: Log) -> _Late | None:
        """Finds a change made after the bet's result could be known: a turn, a remembered rate, or a getter's rate."""
        if placement.earlier_terms and (late := self._late_turn(placement, log)):
            return late
        if self._before_rates and (late := self._before_rates.get(placement)):
            return late if late.log.tx_hash not in (log.tx_hash, late.seed.tx_hash) else None
        if seed and seed.public[0] < log.block_number:
            block = self._changes.last_read_change(self._contract)
            if seed.public[0] < block <= log.block_number:
                late = self._if_late(moment_in(Header(block - 1, b"", 0)), placement.bet)
                return late and replace(late, log=moment_in(Header(block, b"", 0)))
        return None

    def _late_turn(self, placement: Placement, closing_log: Log) -> _Late | None:
        """Finds the first turn made after the bet's result could be known.

        A turn in the transaction that delivers the randomness, or that closes the bet, is a part of the settlement.
        """
        for turn, bet in placement.earlier_terms:
            late = self._if_late(turn, bet) if turn.tx_hash != closing_log.tx_hash else None
            if late and late.seed.tx_hash != turn.tx_hash:
                return late
        return None

    def check_refund(self, placement: Placement, verdict: Verdict, log: Log) -> None:
        """Fails a refund that calls off a public win.

        Any other refund of a known result may be routine, and is summed.
        """
        if placement.flaw or not (late := self._late_turn(placement, log) or self._if_late(log, placement.bet)):
            return
        seed, staked, gain = late.seed, placement.staked, -_net(late.fair)
        if seed.tx_hash:
            self._note_unused(placement, seed.tx_hash, seed.public[0], log.block_number)
        has_lapsed = self._game.player_settles and seed.has_expired(log.block_number)
        if gain < 0 and seed.public < log.position and not has_lapsed:
            template = f"refunded {{}} after the draw in block {seed.public[0]} had shown that the bet wins {{}}"
            verdict.amounts = failed(wrong_payout("refund", template, staked, staked - gain)).and_also(verdict.amounts)
        elif gain > 0 or not has_lapsed:
            self._sum_for_both(placement, late, gain, "having bets refunded", log)

    def _sum_for_both(self, placement: Placement, late: _Late, gain: int, what: str, log: Log) -> None:
        """Enters a move in both the player's sum and the house's, as either may be behind it.

        `gain` is the player's.
        """
        bet = placement.bet
        pool = self._pools.backing(self._contract, bet.currency, bet.pool)
        for mover, own_gain in (bet.player, gain), (self._contract.address, -gain):
            move = Move(mover, late.log.position, own_gain, self._variance(late.fair), what)
            self._early_moves.enter(move, self._contract, pool, bet.currency, log)

    def _variance(self, verdict: Verdict) -> int:
        """Returns the variance of what the bet pays, or 0 if the rule gives no chances."""
        prospect = prospect_of(verdict, self._contract)
        return prospect.spread**2 if prospect else 0

    def _if_late(self, log: Log, bet: Bet) -> _Late | None:
        """Returns how the bet should have been settled, if its result was already foreseeable at this log."""
        with self._context.at_end_of(log.block_number):
            draws = self._draws
            if draws and draws.is_in_use and not isinstance(draws.fulfilment(bet), Fulfilment):
                return None
            fair = self._judge.by_draw(bet)
        seed = seed_of(fair.bet) if fair else None
        return _Late(log, fair, seed) if fair and seed and seed.foreseeable <= log.position else None

    # Moves that touch its pool.

    def check_capital(self, pool: PoolBook, placement: Placement, verdict: Verdict, row: BetRow, log: Log) -> None:
        """Enters the deposits and withdrawals that were made while this bet's result was foreseeable.

        With no seed to say otherwise, that is from the start of the block that announces the result.
        """
        seed = seed_of(verdict.bet)
        foreseeable = seed.foreseeable if seed else (placement.decided_in or log.block_number, 0)
        since, result = max(foreseeable, placement.log.position), row.wagered - verdict.booked.outflow
        for each in reversed(pool.capital_moves):
            if each.position < since:
                break
            gain = result * each.assets // each.pool_assets
            variance = self._variance(verdict) * each.assets**2 // each.pool_assets**2
            move = Move(each.holder, each.position, gain, variance, "depositing or withdrawing", max(each.assets, 0))
            self._early_moves.enter(move, self._contract, pool, pool.currency, log)

    # Results that were public, and not used.

    def finish_batch(self) -> None:
        """Reports as stuck each bet whose draw came and failed to settle it, since the draw may never come again."""
        if self._before_rates:
            self._before_rates = {each: late for each, late in self._before_rates.items() if each in self._open}
        if not (draws := self._draws):
            return
        with self._context.at_end_of(self._book.batch_end):
            found = [(placement, draws.watch(placement)) for placement in list(self._open.awaiting_draws)]
        for placement, fulfilment in found:
            if fulfilment and not placement.outcome and draws.has_failed(placement.bet, fulfilment):
                self._note_unused(placement, fulfilment.log.tx_hash, fulfilment.position[0], self._book.batch_end)
                with self._context.at_end_of(fulfilment.position[0]):
                    fair = self._judge.by_draw(placement.bet)
                template = f"failed to settle a bet of {{}} when its draw came in block {fulfilment.position[0]}"
                fault = Fault("stuck", template, [placement.staked])
                if fair:
                    template += ". It would have paid {}"
                    fault = Fault("stuck", template, [placement.staked, fair.sent], {"payout": fair.sent})
                self._book.report_open(placement, fault)
        draws.finish_batch()

    def _note_unused(self, placement: Placement, tx_hash: bytes, drawn_in: int, block_number: int) -> None:
        """Records the delivery, so that `explain` can find the bet from a transaction in which its game has no log."""
        placed = placement.log
        self._book.batch.unused_draws.append(
            UnusedDraw(block_number, tx_hash, drawn_in, placed.block_number, placed.tx_hash)
        )

    def remembers(self, placement: Placement) -> bool:
        """Whether it holds something of this bet that only handling the bet's logs again would bring back."""
        return placement in self._before_rates


def _net(verdict: Verdict) -> int:
    """What the player is due, less what they wagered."""
    return verdict.due.payout - verdict.wagered if verdict.due else 0
