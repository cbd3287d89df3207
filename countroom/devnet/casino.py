"""The reference casino: four games, a token, and a pool for each currency."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Self

from countroom import toml
from countroom.devnet import configuration, paytables
from countroom.devnet.anvil import Anvil
from countroom.devnet.bets import GAMES, NATIVE, Bet, Choice, Fault, LaserBlast
from countroom.devnet.contract import Contract
from countroom.devnet.transaction import Transaction

_UNLIMITED = 2**256 - 1


class Casino:
    """The reference games and their pools, on anvil.

    Each action is mined at once, unless it is inside `with anvil.block()`. A player has one open bet per game.
    """

    def __init__(self, anvil: Anvil, token: Contract, pools: dict[str, Contract], games: dict[str, Contract]) -> None:
        self.anvil = anvil
        self.token = token
        self.pools = pools  # By currency.
        self.games = games  # By contract name.
        self.owner, self.fee_recipient = anvil.accounts[:2]
        self.lps = anvil.accounts[2:6]
        self.players = anvil.accounts[6:]
        self.bankrolls = {NATIVE: 2_000 * 10**18, token.address: 5_000_000 * 10 ** token.read("decimals")}
        self._seeds = itertools.count()
        self._fee_changes: dict[str, list[tuple[Transaction, dict[str, object]]]] = {game: [] for game in games}

    @classmethod
    def deploy(
        cls, anvil: Anvil, *, name: str = "Play Dollar", symbol: str = "USDP", decimals: int = 6, funded: bool = True
    ) -> Self:
        """Deploys every contract. The name, symbol and decimals are the token's.

        If `funded`, the LPs start with the bankrolls deposited.
        """
        owner, fee_recipient = anvil.accounts[:2]
        token = Contract.deploy(anvil, "Token", owner, name, symbol, decimals)
        pools = {
            NATIVE: Contract.deploy(anvil, "Pool", owner, NATIVE, "Ether pool", "pETH", 18),
            token.address: Contract.deploy(anvil, "Pool", owner, token.address, "Token pool", "pTOKEN", decimals),
        }
        games = {}
        for game in GAMES:
            extra = [paytables.packed()] if game == LaserBlast.game else []
            addresses = [pool.address for pool in pools.values()]
            games[game] = Contract.deploy(anvil, game, owner, addresses, fee_recipient, *extra)

        casino = cls(anvil, token, pools, games)
        casino._grant_access()
        if funded:
            with anvil.block():
                for currency, bankroll in casino.bankrolls.items():
                    for lp, percent in zip(casino.lps, (40, 30, 20, 10), strict=True):
                        casino.deposit(lp, currency, bankroll * percent // 100)
        return casino

    def _grant_access(self) -> None:
        with self.anvil.block():
            for pool, game in itertools.product(self.pools.values(), self.games.values()):
                pool.send(self.owner, "add_game", game.address)
            for account in (self.owner, *self.lps, *self.players):
                self.token.send(self.owner, "mint", account, 1_000 * self.bankrolls[self.token.address])
                self.token.send(account, "approve", self.pools[self.token.address].address, _UNLIMITED)
            for player, game in itertools.product(self.players, self.games.values()):
                self.token.send(player, "approve", game.address, _UNLIMITED)

    # Games

    def place(
        self,
        player: str,
        choice: Choice,
        stake: int,
        currency: str = NATIVE,
        *,
        rounds: int = 1,
        stop_gain: int = 0,
        stop_loss: int = 0,
    ) -> Bet:
        """Places a bet. The stake is per round, and `stop_loss` is negative."""
        terms = (rounds, stake, currency, stop_gain, stop_loss)
        value = rounds * stake if currency == NATIVE else 0
        placement = self.games[choice.game].send(player, "play", terms, *choice.arguments, value=value)
        return Bet(player, choice, stake, currency, rounds, placement)

    def reveal(self, bet: Bet, tiles: int) -> Transaction:
        """Plays one turn of Don't Fall In. `tiles` is a bit mask."""
        return self.games[bet.choice.game].send(bet.player, "reveal", tiles)

    def settle(
        self, bet: Bet, *, seed: int | None = None, results: Sequence[int] = (), fault: Fault = Fault.NONE
    ) -> Transaction:
        """Settles a bet. `results` are forced on the first rounds, and the rest are drawn from the seed."""
        seed = next(self._seeds) if seed is None else seed
        forced = [int(result) for result in results]
        return self.games[bet.choice.game].send(self.owner, "settle", bet.player, seed, forced, fault.value)

    def refund(self, bet: Bet, *, fault: Fault = Fault.NONE) -> Transaction:
        return self.games[bet.choice.game].send(self.owner, "refund", bet.player, fault.value)

    def settle_orphan(self, game: str, player: str) -> Transaction:
        return self.games[game].send(self.owner, "settle_orphan", player)

    def set_fees(self, game: str, lp_fee_bps: int | Mapping[str, int], protocol_fee_bps: int) -> Transaction:
        """Changes a game's fees, which `config()` then states from this block on. LaserBlast has an LP fee per risk."""
        risks = _risk_levels(game)
        by_risk = lp_fee_bps if isinstance(lp_fee_bps, Mapping) else dict.fromkeys(risks, lp_fee_bps)
        with self.anvil.block():
            for risk, level in risks.items():
                change = self.games[game].send(self.owner, "set_fees", level, (by_risk[risk], protocol_fee_bps))
        rule = {"lp_fee_bps": by_risk if game == LaserBlast.game else lp_fee_bps, "protocol_fee_bps": protocol_fee_bps}
        self._fee_changes[game].append((change, dict(rule)))
        return change

    def set_undercharging(self, game: str, is_undercharging: bool) -> Transaction:
        """While it is on, the game collects nine tenths of a token bet's stakes."""
        return self.games[game].send(self.owner, "set_undercharging", is_undercharging)

    @contextmanager
    def together(self, account: str) -> Iterator[Transaction]:
        """Makes all that `account` does inside one transaction, by lending it a smart account's code. Not for ether."""
        code = self.anvil.rpc("eth_getCode", Contract.deploy(self.anvil, "Batch", self.owner).address, "latest")
        whole = Transaction(self.fee_recipient, account)
        with self.anvil.held_back() as parts:
            yield whole
        self.anvil.rpc("anvil_setCode", account, code)
        try:
            calls = [(part.to, bytes.fromhex(part.data[2:])) for part in parts]
            whole.mined = Contract(self.anvil, "Batch", account, 0).send(whole.sender, "run", calls).receipt
        finally:
            self.anvil.rpc("anvil_setCode", account, "0x")

    def has_open_bet(self, player: str, game: str) -> bool:
        _block_number, _terms, is_open = self.games[game].read("bets", player)
        return bool(is_open)

    def least_lp_fee_bps(self, game: str) -> int:
        return int(min(self.games[game].read("fees", level)[0] for level in _risk_levels(game).values()))

    # Pools

    def deposit(self, sender: str, currency: str, assets: int, *, owner: str | None = None) -> Transaction:
        value = assets if currency == NATIVE else 0
        return self.pools[currency].send(sender, "deposit", assets, owner or sender, value=value)

    def withdraw(self, owner: str, currency: str, assets: int, *, receiver: str | None = None) -> Transaction:
        return self.pools[currency].send(owner, "withdraw", assets, receiver or owner, owner)

    def redeem(self, owner: str, currency: str, shares: int, *, receiver: str | None = None) -> Transaction:
        return self.pools[currency].send(owner, "redeem", shares, receiver or owner, owner)

    def transfer_shares(self, owner: str, currency: str, shares: int, to: str) -> Transaction:
        return self.pools[currency].send(owner, "transfer", to, shares)

    def donate(self, currency: str, assets: int) -> Transaction:
        """Gives the pool assets with no log of its own, as yield does."""
        pool = self.pools[currency].address
        if currency == NATIVE:
            return self.anvil.send(Transaction(self.owner, pool, value=assets, label="A donation"))
        return self.token.send(self.owner, "transfer", pool, assets)

    def steal(self, currency: str, assets: int) -> Transaction:
        """Takes assets from the pool with no log of its own, as a theft does."""
        return self.pools[currency].send(self.owner, "steal", assets)

    def total_assets(self, currency: str, block_number: int | None = None) -> int:
        return int(self.pools[currency].read("totalAssets", block_number=block_number))

    def shares(self, owner: str, currency: str, block_number: int | None = None) -> int:
        return int(self.pools[currency].read("balanceOf", owner, block_number=block_number))

    def balance(self, account: str, currency: str, block_number: int | None = None) -> int:
        if currency == NATIVE:
            block = "latest" if block_number is None else hex(block_number)
            return int(self.anvil.rpc("eth_getBalance", account, block), 16)
        return int(self.token.read("balanceOf", account, block_number=block_number))

    def config(self, database_url: str = "embedded", *, beside: str = "") -> str:
        """A complete countroom.toml, with every check turned on.

        `beside` holds the tables of further games, which have bankrolls of their own.
        """
        parts = [toml.lines({"database_url": database_url}), configuration.chain_table(self.anvil)]
        for name, game in self.games.items():
            kind = f"yolo.{name.lower()}"
            parts.append(
                configuration.contract_table(game, kind, check_transfers=True, fee_recipient=self.fee_recipient)
            )
            rules: dict[int, dict[str, object]] = {0: {}}
            rules |= {change.block_number: fees for change, fees in self._fee_changes[name]}
            for from_block, fees in rules.items():
                parts.append(configuration.rule_table(from_block, max_bet_factor_bps=10_000, **fees))
        # A pool that names no games is taken to back every game in its currency.
        backed = {"games": [game.address for game in self.games.values()]} if beside else {}
        for currency, pool in self.pools.items():
            parts.append(configuration.contract_table(pool, "erc4626", currency=currency, complete=True, **backed))
        return "".join(parts) + beside


def _risk_levels(game: str) -> dict[str, int]:
    """The keys under which the game's contract stores its fees."""
    return paytables.RISKS if game == LaserBlast.game else {"any": 0}
