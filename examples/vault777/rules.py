"""VAULT777, one of the ZKasino family: several rounds a bet, and one open bet a player."""

from countroom.rules import Amounts, Bet, Deposit, Game, Pool, Refund, Reward, Settlement, Withdrawal, chainlink, on

ROLLS = 10**7


class Vault777(Game):
    links = {"bank": ["function treasury() returns (address)"]}
    randomness = chainlink
    unit = 10_000

    def bet_of(self, player, token, wager, rounds, stop_gain, stop_loss, **choice):
        """A stop of zero is reached before the first round."""
        return Bet(player, player, token, wager, rounds, stop_gain=stop_gain, stop_loss=stop_loss, **choice)

    def settlement(self, player, payout, results, payouts, played):
        """The arrays have an entry for each round that was paid for."""
        return Settlement(player, payout=payout, results=results[:played], payouts=payouts[:played], with_unplayed=True)

    @on("*_Refund_Event")
    def refund(self, player, wager):
        return Refund(player, wager)

    def amounts(self, bet, play):
        """The bank sends the treasury half of 2% of the whole stake, played or not."""
        staked = bet.stake * bet.rounds
        return Amounts(play.won, {"treasury": (staked - staked * 98 // 100) // 2})

    def recipients(self, bet):
        return {"treasury": self.read("bank.treasury")}


class CoinFlip(Vault777):
    abi = "CoinFlip.json"

    @on("CoinFlip_Play_Event")
    def place(self, playerAddress, tokenAddress, wager, numBets, stopGain, stopLoss, isHeads):
        return self.bet_of(playerAddress, tokenAddress, wager, numBets, stopGain, stopLoss, is_heads=isHeads)

    @on("CoinFlip_Outcome_Event")
    def settle(self, playerAddress, payout, coinOutcomes, payouts, numGames):
        return self.settlement(playerAddress, payout, coinOutcomes, payouts, numGames)

    def draw(self, bet, words):
        for word in words:
            yield word % 2

    def multiplier(self, bet, result):
        return 19_800 if result == bet.is_heads else 0

    def chances(self, bet):
        return [(1, 19_800), (1, 0)]


class Dice(Vault777):
    abi = "Dice.json"

    @on("Dice_Play_Event")
    def place(self, playerAddress, tokenAddress, wager, numBets, stopGain, stopLoss, isOver, multiplier):
        choice = {"is_over": isOver, "multiplier": multiplier}
        return self.bet_of(playerAddress, tokenAddress, wager, numBets, stopGain, stopLoss, **choice)

    @on("Dice_Outcome_Event")
    def settle(self, playerAddress, payout, diceOutcomes, payouts, numGames):
        return self.settlement(playerAddress, payout, diceOutcomes, payouts, numGames)

    def prepare(self, bet):
        chance = 99 * 10**9 // bet.multiplier
        bet.winning = range(ROLLS - chance, ROLLS) if bet.is_over else range(chance + 1)

    def draw(self, bet, words):
        for word in words:
            yield word % ROLLS

    def multiplier(self, bet, result):
        return bet.multiplier if result in bet.winning else 0

    def chances(self, bet):
        return [(len(bet.winning), bet.multiplier), (ROLLS - len(bet.winning), 0)]


class Staking(Pool):
    """One pool for each token. LPs redeem at principal, and claim their rewards apart from it."""

    abi = "VaultLP.json"
    bears_results = False

    @on("Deposited")
    def deposit(self, user, token, amount, shares):
        return Deposit(amount, user, shares, currency=token, mints=True)

    @on("Withdrawn")
    def withdraw(self, user, token, amount, shares):
        return Withdrawal(amount, user, currency=token, shares=shares, burns=True)

    @on("RewardsClaimed")
    def claim(self, user, token, amount):
        return Reward(amount, user, token)

    def assets(self):
        """It keeps every token's amounts with 18 decimals."""
        pool = self.read("pools", self.currency)
        return pool.totalStaked * 10**pool.decimals // 10**18

    def supply(self):
        return self.read("pools", self.currency).totalShares

    def shares(self, holder):
        return self.read("userInfo", self.currency, holder).shares
