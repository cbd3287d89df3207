"""Clawdice: the player picks any odds, a block's hash decides, and a bet that is not claimed in time is forfeited."""

from countroom.rules import Bet, Forfeit, Game, Settlement, block_hash, keccak, on, require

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
