"""Plays the two examples whose contracts are the devnet's, and keeps the truth about each bet."""

from random import Random

from countroom.devnet.bets import NATIVE
from countroom.devnet.contract import Contract
from tests.scripted.abi import signature_hash

ETH = 10**18
OVERPAYS = 1


def _last_word(transaction):
    return int(transaction.receipt["logs"][-1]["data"][-64:], 16)


class Table:
    """A game on a fresh anvil, so that it has the address that its example names."""

    def __init__(self, anvil):
        self.anvil, self.owner, self.players = anvil, anvil.accounts[0], anvil.accounts[2:6]
        self.bets, self.random = [], Random(5)

    def set_faults(self, faults):
        self.game.send(self.owner, "set_faults", faults)

    def sweep(self, receiver, amount):
        return self.game.send(self.owner, "sweep", receiver, amount)

    def _placed(self, player, stake, transaction, **terms):
        bet = {"game": self.game.name, "player": player, "currency": self.currency, "staked": stake, **terms}
        self.bets.append(bet | {"place_tx": transaction.hash, "place_block": transaction.block_number})
        return self.bets[-1]

    def _getters(self, contract, *signatures, of=()):
        words = [address[2:].rjust(64, "0") for address in of] or [""]
        return {(contract.address, signature_hash(each)[:10] + word) for each in signatures for word in words}


class Arcade(Table):
    def __init__(self, anvil):
        super().__init__(anvil)
        self.token = Contract.deploy(anvil, "Token", self.owner, "Chip", "CHIP", 18)
        self.game = Contract.deploy(anvil, "Arcade", self.owner, self.token.address)
        self.currency, self.contracts = self.token.address, {"Arcade": self.game, "Token": self.token}
        with anvil.block():
            for each in self.owner, *self.players:
                self.token.send(each, "mint", each, 10_000 * ETH)
                self.token.send(each, "approve", self.game.address, 2**256 - 1)
        self.game.send(self.owner, "fund", 1_000 * ETH)
        for player in self.players:
            self.game.send(player, "deposit", 100 * ETH)

    @property
    def getters(self):
        return (
            self._getters(self.game, "totalBalances()", "token()", "owner()")
            | self._getters(self.game, "balances(address)", of=self.players)
            | self._getters(self.token, "symbol()", "decimals()")
            | self._getters(self.token, "balanceOf(address)", of=[self.game.address, *self.players])
        )

    def place(self, player, stake):
        side = self.random.randrange(2)
        return self._placed(player, stake, self.game.send(player, "place", stake, side), id=len(self.bets) + 1)

    def place_and_cancel(self, player, stake):
        """In one block, since that block's hash shows the result."""
        with self.anvil.block():
            placement = self.game.send(player, "place", stake, 0)
            refund = self.game.send(self.owner, "cancel", len(self.bets) + 1)
        self._placed(player, stake, placement).update(
            close_tx=refund.hash, status="refunded", due=stake, received=stake
        )

    def resolve(self, bet):
        transaction = self.game.send(self.owner, "resolve", bet["id"])
        paid = _last_word(transaction)
        due = bet["staked"] * 196 // 100 if paid else 0
        bet.update(close_tx=transaction.hash, status="settled", due=due, received=paid)
        return bet

    def win(self, player, stake=ETH):
        """Returns the bets that it took, of which the last has won."""
        bets = [self.resolve(self.place(player, stake))]
        return bets if bets[0]["due"] else bets + self.win(player, stake)

    def play(self, count):
        random = self.random
        for _ in range(count):
            player = random.choice(self.players)
            stake = random.randint(ETH // 10, 3 * ETH)
            if random.random() < 0.1:
                self.place_and_cancel(player, stake)
                continue
            bet = self.place(player, stake)
            if random.random() < 0.4:
                self.game.send(player, random.choice(["deposit", "withdraw"]), random.randint(ETH // 10, ETH))
            self.resolve(bet)


class Tote(Table):
    currency = NATIVE

    def __init__(self, anvil):
        super().__init__(anvil)
        self.treasury = anvil.accounts[1]
        self.game = Contract.deploy(anvil, "Tote", self.owner, self.treasury, value=20 * ETH)
        self.contracts = {"Tote": self.game}

    @property
    def getters(self):
        return self._getters(self.game, "treasury()") | self._getters(self.game, "refundable(address)", of=self.players)

    def place_round(self):
        """Each player bets, and each side is taken."""
        sides = self.random.sample([0, 1, self.random.randrange(2), self.random.randrange(2)], 4)
        stakes = [self.random.randint(ETH // 4, 3 * ETH) for _ in sides]
        return [
            self._placed(player, stake, self.game.send(player, "place", side, value=stake), side=side)
            for player, stake, side in zip(self.players, stakes, sides, strict=True)
        ]

    def resolve(self, bets):
        """Returns its transaction."""
        number, winner = self.game.read("round"), self.random.randrange(2)
        resolution = self.game.send(self.owner, "resolve", winner)
        pot, winners = sum(bet["staked"] for bet in bets), [bet for bet in bets if bet["side"] == winner]
        for bet in bets:
            bet.update(close_tx=resolution.hash, status="settled", due=0, received=0)
        for bet in winners:
            claim = self.game.send(bet["player"], "claim", number)
            due = (pot - pot * 3 // 100) * bet["staked"] // sum(each["staked"] for each in winners)
            bet.update(close_tx=claim.hash, due=due, received=_last_word(claim))
        return resolution

    def cancel(self, bets):
        cancellation = self.game.send(self.owner, "cancel")
        for bet in bets:
            bet.update(close_tx=cancellation.hash, status="refunded", due=bet["staked"], received=bet["staked"])

    def play(self, count):
        for number in range(count // len(self.players)):
            bets = self.place_round()
            if number % 5 == 2:
                self.cancel(bets)
                for player in self.random.sample(self.players, 3):
                    self.game.send(player, "claim_refund")
            else:
                self.resolve(bets)
