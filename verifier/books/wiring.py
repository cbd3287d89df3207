"""Makes a chain's rules and books, and the routes from each event to its handlers."""

from collections.abc import Callable, Sequence

from verifier.books.book import Book
from verifier.books.changes import Changes
from verifier.books.checks.cash.check import CashCheck
from verifier.books.checks.cash.dues import Dues
from verifier.books.checks.judge import Judge
from verifier.books.contract import Contract
from verifier.books.debts import Debts
from verifier.books.excuses import Excuses
from verifier.books.fairness import Scorer, Tallies
from verifier.books.game_book import GameBook
from verifier.books.handlers import Destination, Route
from verifier.books.look_back import Pair
from verifier.books.pairing import OpenBets
from verifier.books.pools.pools import Pools
from verifier.books.posting import Poster
from verifier.errors import InputError, suggestion
from verifier.evm.addresses import checksummed
from verifier.evm.logs import Log
from verifier.rules import NATIVE, Game, Pool, Rule
from verifier.rules.blueprint import RuleError, marked_listeners
from verifier.rules.code import RULE_FAILURES, where
from verifier.rules.context import RuleContext, source_failures
from verifier.rules.rule import Listener


class ContractError(InputError):
    """The settings of one contract do not fit. The message begins with the key."""

    def __init__(self, contract: Contract, error: InputError) -> None:
        super().__init__(f"kind: {error}" if isinstance(error, RuleError) else str(error))
        self.contract = contract


class Wiring:
    def __init__(self, contracts: Sequence[Contract], book: Book, pairer: Callable[[Contract], Pair]) -> None:
        """Raises ContractError. `pairer` gives the way to pair a game's logs apart from these books."""
        source = book.source
        self.context = context = RuleContext(source)
        context.chain_id = book.chain_id
        self.changes, self.tallies = Changes(book, context), Tallies(book)
        self.debts = Debts(book)
        self.house = list(dict.fromkeys(address for each in contracts for address in each.with_links))
        """The casino's addresses."""
        self.cash: CashCheck | None = None
        is_called_for = any(each.settings.check_transfers and not each.blueprint.is_pool for each in contracts)
        if is_called_for and source.is_gapless and not source.is_dry_run:
            self.cash = CashCheck(book, contracts, self.house, self.debts)
        self.pools = Pools(book, self.cash)
        self.games: dict[bytes, GameBook] = {}
        self.routes: dict[bytes, dict[bytes, list[Route]]] = {}
        """Holds the routes by address and topic. An event that is in the ABI and has no handler has an empty list."""
        self._contracts, self._book, self._pairer = contracts, book, pairer

        context.rules = [each.blueprint.rule(each.blueprint.bind(context, each.settings)) for each in contracts]
        for contract, rule in zip(contracts, context.rules, strict=True):
            try:
                with source_failures():
                    self._add(contract, rule)
            except InputError as error:
                raise ContractError(contract, error) from None
        for (address, _), pool in self.pools.backers.items():
            game = self.games[address].contract
            if game.settings.complete and pool.contract is not game:
                raise ContractError(game, InputError("complete does not apply to a game with a pool. Set it there."))

    def handles(self, log: Log) -> bool:
        return bool(self.routes.get(log.address, {}).get(log.topics[:32]))

    def _add(self, contract: Contract, rule: Rule) -> None:
        game = self._add_game(contract, rule) if isinstance(rule, Game) else None
        if isinstance(rule, Pool):
            games = [each for each in self._contracts if not each.blueprint.is_pool]
            self.pools.add(contract, rule, games if contract.blueprint.is_pool else [contract])
        _require_links(contract, rule)
        if self.cash and rule is self.context.rules[self._contracts.index(contract)]:
            self.cash.accounts_of(rule)  # Its logs with unknown dues count from the start, before it has any account.
        try:
            rule.setup()
        except InputError:
            raise
        except RULE_FAILURES as error:
            raise RuleError(f"{where(rule.setup)}: {type(error).__name__}: {error}") from None
        self._add_routes(
            Destination(contract, rule, game, book=self._book, changes=self.changes, pools=self.pools, cash=self.cash)
        )

    def _add_game(self, contract: Contract, game: Game) -> GameBook:
        book, settings = self._book, contract.settings
        open_bets = game._open_bets = OpenBets()
        judge = Judge(game, contract.blueprint)
        poster = Poster(
            contract,
            game,
            open_bets,
            judge,
            book=book,
            changes=self.changes,
            pools=self.pools,
            dues=Dues(contract, game, self.cash, self.pools, book),
            debts=self.debts,
            scorer=Scorer(contract, game, self.tallies, book),
            excuses=Excuses(contract, game, open_bets, book, self._pairer(contract)),
        )
        self.games[contract.address] = GameBook(game, open_bets, judge, poster, book)
        if game.bankroll and not settings.currencies:
            raise InputError(
                "currencies is missing. Its rule has a bankroll, which is audited only in the currencies that are "
                f'listed, as in currencies = ["{checksummed(NATIVE)}"] for the coin.'
            )
        if game.bankroll:
            self._add(contract, game.bankroll(contract.blueprint.bind(self.context, settings)))
        elif settings.currencies:
            raise InputError("currencies applies only to a game whose rule has a bankroll. Remove it.")
        return self.games[contract.address]

    def _add_routes(self, destination: Destination) -> None:
        contract, binding = destination.contract, destination.rule._binding
        configured = {each.address for each in self._contracts}
        for link, address in {**contract.settings.links, "": contract.address}.items():
            if not link or address not in configured:
                self.context.abis[address] = binding.abis[link]
            for topic in binding.abis[link].by_topic:
                self.routes.setdefault(address, {}).setdefault(topic, [])
        listeners = [*marked_listeners(destination.rule, binding), *binding.listeners]
        versions: dict[tuple[bytes, bytes, str], list[Listener]] = {}
        for each in sorted(listeners, key=lambda each: not each.remembers):
            versions.setdefault((each.address, each.event.topic, each.handler.__name__), []).append(each)
        for (address, topic, _), of_handler in versions.items():
            self.routes[address].setdefault(topic, []).append(Route(of_handler, destination))


def _require_links(contract: Contract, rule: Rule) -> None:
    named = rule._binding.abis.keys() - {""}
    for link in named - contract.settings.links.keys():
        raise InputError(f'links.{link} is missing. Give that contract\'s address: links = {{ {link} = "0x..." }}')
    for link in contract.settings.links.keys() - named:
        raise InputError(f"links.{link} is no link of this rule. {suggestion(link, sorted(named))}")
