"""Clawdice: the player picks any odds, a block's hash decides, and a bet that is not claimed in time is forfeited."""

from countroom.rules import (
    Bet,
    Deposit,
    Forfeit,
    Game,
    Pool,
    Settlement,
    Shares,
    Withdrawal,
    block_hash,
    keccak,
    on,
    require,
)

E = 10**18


class Clawdice(Game):
    abi = "Clawdice.json"
    links = {"vault": []}
    randomness = block_hash
    player_settles = True

    @on("BetPlaced")
    def place(self, betId, player, amount, targetOddsE18, blockNumber):
        return Bet(betId, player, self.settings.currency, amount, odds=targetOddsE18, seed_block=blockNumber + 1)

    @on("BetResolved")
    def settle(self, betId, won, payout):
        has_expired = any(event.args.betId == betId for event in self.earlier("BetExpired"))
        if has_expired and not payout:
            if bet := self.bet(betId):
                is_overdue = self.log.block_number >= bet.seed_block + self.constant("EXPIRY_BLOCKS")
                require(is_overdue, "been forfeited before it expired")
            return Forfeit(betId)
        return Settlement(betId, won, payout)

    def ways_to_win(self, bet):
        """Out of E, by the edge at the time of the claim."""
        return bet.odds * (E - self.read("houseEdgeE18")) // E

    def draw(self, bet, words):
        return keccak(bet.key, words[0]) // ((2**256 - 1) // E) < self.ways_to_win(bet)

    def payout(self, bet, won):
        return bet.stake * E // bet.odds if won else 0

    def chances(self, bet):
        wins = self.ways_to_win(bet)
        return [(wins, self.payout(bet, True)), (E - wins, 0)]


class Vault(Pool):
    """An ERC-4626 vault with a second way in and out."""

    abi = "ClawdiceVault.json"

    @on("Deposit")
    def deposit(self, sender, owner, assets, shares):
        return Deposit(assets, owner, shares, payer=sender)

    @on("Staked")
    def stake(self, staker, assets, shares):
        return Deposit(assets, staker, shares)

    @on("Withdraw")
    def withdraw(self, receiver, owner, assets):
        return Withdrawal(assets, owner, receiver)

    @on("Unstaked")
    def unstake(self, staker, assets):
        return Withdrawal(assets, staker)

    @on("Transfer")
    def transfer(self, from_, to, value):
        return Shares(from_, to, value)

    def assets(self):
        return self.read("totalAssets")

    def supply(self):
        return self.read("totalSupply")

    def shares(self, holder):
        return self.read("balanceOf", holder)
