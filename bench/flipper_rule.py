"""Flipper as a user would write it, for `bench.rule_file` to race against the built-in rule."""

from countroom.rules import BPS, Amounts, Bet, Game, Settlement, on

FEE_BPS = 100


class Flipper(Game):
    abi = "Flipper.json"
    unit = 1
    books_edge_as_fee = True

    @on("Flipper__GameCreated")
    def place(self, blockNumber, player, numberOfRounds, playAmountPerRound, currency, stopGain, stopLoss, isGold):
        stops = {"stop_gain": stopGain or None, "stop_loss": -stopLoss or None}
        return Bet((blockNumber, player), player, currency, playAmountPerRound, numberOfRounds, side=isGold, **stops)

    @on("Flipper__GameCompleted")
    def settle(self, blockNumber, player, results, payouts, numberOfRoundsPlayed, protocolFee, liquidityPoolFee):
        played, fees = numberOfRoundsPlayed, {"lp": liquidityPoolFee, "protocol": protocolFee}
        return Settlement((blockNumber, player), None, sum(payouts), results[:played], payouts[:played], fees)

    def multiplier(self, bet, result):
        return 2 if result == bet.side else 0

    def chances(self, bet):
        return (1, 0), (1, 2)

    def amounts(self, bet, play):
        fee, wins = 2 * bet.stake * FEE_BPS // BPS, play.prizes.count(2)
        net = 2 * bet.stake - 2 * fee
        rounds = [net if prize else 0 for prize in play.prizes]
        return Amounts(wins * net, {"lp": wins * fee, "protocol": wins * fee}, rounds)
