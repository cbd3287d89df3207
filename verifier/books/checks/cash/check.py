"""Collects a batch's dues, gathers the evidence for them at its end, and gives each bet its cash check."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cached_property

from msgspec.structs import replace

from verifier.books.book import Book
from verifier.books.checks import PASSED, Check
from verifier.books.checks.cash.accounts import Accounts, Entry
from verifier.books.checks.cash.balances import NO_EVIDENCE, compare_balances
from verifier.books.checks.cash.due import CAPITAL, KEPT_BACK, Due, Ruling, doubt
from verifier.books.checks.cash.kept_back import KeptBack
from verifier.books.checks.cash.moves import Key, Moves
from verifier.books.checks.cash.odd_tokens import by_balances
from verifier.books.checks.cash.transfers import Move, compare
from verifier.books.checks.cash.wrapping import moves_in
from verifier.books.contract import Contract
from verifier.books.debts import Debts
from verifier.books.faults import UNCONFIRMED
from verifier.books.pairing import Placement
from verifier.books.rows import BetRow
from verifier.evm.evidence import Kind, Question
from verifier.evm.logs import Header, Log, Position
from verifier.evm.tokens import NATIVE
from verifier.rules import Account, FeesAccrued, FeesPaid, Payment, Rule
from verifier.rules.payments import PAYMENT, PAYOUT

_STAKES = b"stakes in doubt"
_NO_RECEIPT = "the node has no receipt of its transaction"


class CashCheck:
    """Checks one chain's cash.

    It serves all of the chain's games, since one transaction can hold the bets of several. `house` is the casino's
    contracts.
    """

    def __init__(self, book: Book, contracts: Sequence[Contract], house: Collection[bytes], debts: Debts) -> None:
        self.dues: list[Due] = []
        """The dues that transfers should bear out."""
        self.credits: list[Due] = []
        """Fees that are credited to an account, and that its getter should bear out."""
        self.unknown: list[Log] = []
        """The logs whose dues are not known."""
        self.closed: list[tuple[Placement, BetRow]] = []
        self.payments_in_doubt: dict[Position, Check] = {}
        """The checks of payments that belong to no one bet, by log. Every bet that the log closes takes its check."""
        self._book, self._source, self._house = book, book.source, frozenset(house)
        self.debts = debts
        self._moves = Moves(book.source, self._house)
        self.kept_back = KeptBack(book, self._moves, {each.address: each for each in contracts})
        self._accounts: dict[bytes, Accounts] = {}
        self._ends: Sequence[Log] = ()
        self._stakes = book.memory.get(_STAKES, dict[str, tuple[bool | None, str | None]], {})
        """The checks of open bets' stakes that did not pass, by the bet's place."""

    def start_batch(self, ends: Sequence[Log]) -> None:
        """Begins a batch whose first and last logs are `ends`."""
        self._ends = ends
        vars(self).pop("sees_coin", None)

    @cached_property
    def sees_coin(self) -> bool:
        """Whether the node may have traces or balances for this batch.

        Most nodes have neither for old blocks, so a backfill saves time by making no dues in the coin there.
        """
        first, last = self._ends[0].block_number, self._ends[-1]
        if self._moves.has_searched_traces(range(first, last.block_number + 1)):
            return True
        ways = (Kind.TRACE, last.tx_hash), (Kind.BALANCE, last.address)
        return any(self._source.may_have(Question(kind, subject, last.block_number), first) for kind, subject in ways)

    def accounts_of(self, rule: Rule) -> Accounts:
        if rule.address not in self._accounts:
            self._accounts[rule.address] = Accounts(rule, self._source, self._book.memory)
        return self._accounts[rule.address]

    def enter_fees(self, record: FeesAccrued | FeesPaid, log: Log, contract: Contract, rule: Rule) -> None:
        accounts, currency = self.accounts_of(rule), record.currency
        if isinstance(record, FeesAccrued):
            self.credits.append(credit := Due(contract, log, currency, "fees", None, 0))
            for name, fee in record.fees.items():
                if fee:
                    accounts.enter(Entry(Account(name, record.holders.get(name)), credit, fee, is_fee=True))
        elif record.amount:
            pool = contract if contract.blueprint.is_pool else None
            due = Due(contract, log, currency, record.recipient, record.receiver, record.amount, pool)
            self.dues.append(due)
            accounts.enter(Entry(Account(record.recipient, record.holder), due, -record.amount, is_fee=True))

    def expect(self, payment: Payment, like: Due, rule: Rule) -> int:
        """Turns a payment into dues at the log of `like`. Returns by how much it makes the house richer.

        The house keeps the accounts, so a payment from one is a payment from the house that it owed already.
        """
        sender, receiver, currency, gain = payment.sender, payment.receiver, payment.currency or like.currency, 0
        is_checked = like.is_checked and (currency != NATIVE or self.sees_coin)
        due = replace(like, currency=currency, line=payment.line, is_checked=is_checked)
        is_sent_from_outside = isinstance(sender, bytes) and sender not in self._house
        if like.is_checked and not is_checked:
            if like.placement:
                like.placement.cash = like.placement.cash.and_also(NO_EVIDENCE)
            else:
                self.payments_in_doubt[like.log.position] = NO_EVIDENCE
        for party, amount in (sender, -payment.amount), (receiver, payment.amount):
            if isinstance(party, Account):
                credit = replace(due, party=party.holder, amount=amount, is_checked=like.is_checked)
                self.credits.append(credit)
                self.accounts_of(rule).enter(Entry(party, credit, amount))
            elif party in self._house:
                gain += amount
            elif amount < 0:  # Only a payment to the house is held against its sender.
                is_to_house = isinstance(receiver, Account) or receiver in self._house
                self.dues.append(replace(due, party=party, amount=amount, is_checked=is_checked and is_to_house))
            else:
                other = sender if is_sent_from_outside and isinstance(sender, bytes) else None
                self.dues.append(replace(due, party=party, amount=amount, sender=other))
        return gain

    def expect_of_pool(
        self, pool: Contract, log: Log, currency: bytes, party: bytes | None, amount: int, *, is_named: bool = False
    ) -> None:
        """Adds a due for a pool's own business. It is checked only if its event names the receiver."""
        is_checked = is_named and (currency != NATIVE or self.sees_coin)
        self.dues.append(Due(pool, log, currency, CAPITAL, party, amount, pool, is_checked=is_checked))

    def check_of_stakes(self, placement: Placement) -> Check:
        """Returns the check of the stakes of a bet that was placed in an earlier batch."""
        kept = self._stakes.get(str(placement.place)) if self._stakes else None
        return Check(*kept) if kept else PASSED

    def sent_to(self, party: bytes, currency: bytes, log: Log) -> int | None:
        """What the house sent an address in this log's transaction, if the node can show that."""
        key = log.tx_hash, currency
        if currency == NATIVE:
            trace = self._moves.traces([log]).get(log.tx_hash)
            moves = None if trace is None else moves_in(trace, NATIVE)
        else:
            found = (self._moves.of_the_house({key: log}) or self._moves.in_full({key: log}, {})).get(key)
            moves = None if isinstance(found, Check) else found
        return None if moves is None else sum(n for sender, to, n in moves if to == party and sender in self._house)

    def finish_batch(self, end: Header) -> None:
        book, unknown_blocks = self._book, {log.block_number for log in self.unknown}
        rulings = []
        for ruling in self._compare(self.dues, unknown_blocks):
            due = ruling.due
            if ruling.check is KEPT_BACK and due.party and ruling.owed:
                self.kept_back.add(due.contract, due.log, due.currency, due.party, amount=ruling.owed[2])
            else:
                rulings.append(ruling)
        self.kept_back.finish_batch(self.dues, end)
        rulings += [ruling for accounts in self._accounts.values() for ruling in accounts.check(self.unknown)]
        for ruling in rulings:
            ruling.apply()
        doubted = dict(book.opened)
        for due in sorted({ruling.due: None for ruling in rulings}, key=lambda due: (due.log.position, due.part)):
            placement = due.placement
            for fault in due.check.faults:
                if placement:
                    player: bytes | None = placement.bet.player
                else:
                    player = due.party if due.line in (CAPITAL, PAYMENT) else None
                book.report(due.contract, due.log, fault, player, due.currency, due.part)
            if placement and due.check.faults:
                book.dispute(placement)
            if placement:
                placement.cash = placement.cash.and_also(replace(due.check, faults=()))
                doubted[placement] = None
            elif due.line == PAYMENT and due.check.passed is None:
                self.payments_in_doubt[due.log.position] = due.check
        for ruling in rulings:
            if ruling.owed:
                self.debts.add(ruling.due.contract, ruling.due.log, ruling.due.part, ruling.due.currency, ruling.owed)
        payouts: dict[Placement | None, list[Due]] = {}
        for due in (*self.credits, *self.dues) if rulings else ():
            if due.line == PAYOUT:
                payouts.setdefault(due.placement, []).append(due)
        for placement, row in self.closed:
            draw, amounts, cash = row.checks
            if self.payments_in_doubt and (shared := self.payments_in_doubt.get((row.block_number, row.log_index))):
                placement.cash = placement.cash.and_also(shared)
            if placement.cash is not PASSED:
                row.conclude(draw, amounts, cash.and_also(placement.cash))
                if row.cash_ok is False:
                    row.arrived = _arrived(row, payouts.get(placement, []))
            doubted.pop(placement, None)
        self._remember_stakes(doubted)
        if book.keeps_bets:
            book.batch.dues = self.dues + self.credits
        self.dues, self.credits, self.unknown, self.closed = [], [], [], []
        self.payments_in_doubt = {}

    def _remember_stakes(self, still_open: Collection[Placement]) -> None:
        before = len(self._stakes)
        for placement in self._book.batch.closed if self._stakes else ():
            self._stakes.pop(str(placement.place), None)
        doubts = {str(each.place): (each.cash.passed, each.cash.reason) for each in still_open if not each.cash.passed}
        if doubts or len(self._stakes) != before or _STAKES not in self._book.memory.entries:
            self._stakes |= doubts
            self._book.memory.put(_STAKES, dict(sorted(self._stakes.items())))

    def _compare(self, dues: Sequence[Due], unknown_blocks: Collection[int]) -> Iterator[Ruling]:
        """Tries the cheap evidence first, and fetches a receipt only where that does not bear the dues out."""
        groups: dict[Key, list[Due]] = {}
        for due in dues:
            groups.setdefault((due.log.tx_hash, due.currency), []).append(due)
        groups = {key: own for key, own in groups.items() if own[0].is_checked or any(due.is_checked for due in own)}
        tokens = {key: own[0].log for key, own in groups.items() if key[1] != NATIVE}
        coins = self._not_borne_out({key[0]: own for key, own in groups.items() if key[1] == NATIVE})
        traces = self._moves.traces(coins)
        untraced = [
            log
            for log in coins
            if log.tx_hash not in traces
            and any(d.is_checked and d.line != CAPITAL for d in groups[log.tx_hash, NATIVE])
        ]
        # With no trace, a token that stands in for a refused payment of the coin cannot be told from others.
        unknown = {log.tx_hash for log in (*self.unknown, *untraced)}

        def judged(key: Key, moves: Sequence[Move]) -> list[Ruling]:
            return compare(
                groups[key], _through_the_house(moves, groups[key]), self._house, has_unknown=key[0] in unknown
            )

        shown = self._moves.of_the_house(tokens)
        shown |= {(tx_hash, NATIVE): moves_in(trace, NATIVE) for tx_hash, trace in traces.items()}
        disputed = {
            key: own[0].log
            for key, own in groups.items()
            if (judged(key, shown[key]) if key in shown else key[1] != NATIVE)
        }
        whole = self._moves.in_full(disputed, traces)
        unconfirmed = self._moves.of_the_house_again(
            {k: disputed[k] for k in disputed if k in tokens and k not in whole}
        )
        of_blocks: dict[tuple[int, bytes], list[Due]] = {}
        for due in dues if whole else ():
            of_blocks.setdefault((due.log.block_number, due.currency), []).append(due)
        for key in disputed:
            if isinstance(moves := whole.get(key), Check):
                yield from doubt([due for due in groups[key] if due.is_checked], moves)
            elif moves is not None and key[1] == NATIVE:
                yield from judged(key, moves)
            elif moves is not None:
                for ruling in judged(key, moves):
                    yield from by_balances(ruling, moves, of_blocks[disputed[key].block_number, key[1]], self._source)
            elif key in unconfirmed:
                yield from map(_without_receipt, judged(key, unconfirmed[key]))
            else:
                yield from doubt([due for due in groups[key] if due.is_checked], _NO_RECEIPT)

        if blocks := {log.block_number for log in untraced}:
            of_coin = [due for due in dues if due.currency == NATIVE]
            unseen = {log.tx_hash for log in coins} - traces.keys()
            by_coin = compare_balances(of_coin, blocks, self._source, self._house, unknown_blocks)
            yield from (ruling for ruling in by_coin if ruling.due.log.tx_hash in unseen)

    def _not_borne_out(self, by_transaction: Mapping[bytes, Sequence[Due]]) -> list[Log]:
        """Returns a log of each transaction that needs its own trace, since the search does not bear its dues out."""
        searched = self._moves.coin_of_the_house([own[0].log for own in by_transaction.values()])
        return [
            own[0].log
            for tx_hash, own in by_transaction.items()
            if tx_hash not in searched
            or compare(
                own, _through_the_house(moves_in(searched[tx_hash], NATIVE), own), self._house, has_unknown=False
            )
        ]


def _arrived(row: BetRow, payouts: Sequence[Due]) -> int | None:
    """What reached the player of the bet's payout, if the evidence shows that."""
    own = [due for due in payouts if due.currency == row.currency and due.log.block_number == row.block_number]
    if not own or any(due.moved is None and not due.check.passed for due in own):
        return None
    return max(row.paid + sum(due.moved - due.amount for due in own if due.moved is not None), 0)


def _through_the_house(moves: Sequence[Move], dues: Sequence[Due]) -> Sequence[Move]:
    """A payment between two others that the rule calls for, such as a mint, counts as one in and one out."""
    if not (pairs := {(due.sender, due.party) for due in dues if due.sender}):
        return moves
    house = dues[0].contract.address
    routed: list[Move] = []
    for sender, receiver, amount in moves:
        if (sender, receiver) in pairs:
            routed += [(sender, house, amount), (house, receiver, amount)]
        else:
            routed.append((sender, receiver, amount))
    return routed


def _without_receipt(ruling: Ruling) -> Ruling:
    """The house's own transfers are enough to accuse it, unless a pool that is not followed may have paid."""
    due, check = ruling.due, ruling.check
    if check.passed is not False:
        return ruling
    if due.sender or (not due.pool and ruling.moved == 0):
        return doubt([due], _NO_RECEIPT)[0]
    return Ruling(due, replace(check, faults=tuple(replace(f, caveat=UNCONFIRMED) for f in check.faults)), ruling.moved)
