"""Gelato's VRF as a provider of randomness. Its contract checks no signature, so the words come from drand itself."""

from collections.abc import Callable

from drand import ROUNDS, Drand, time_of

from countroom.rules import Bet, Game, Words, keccak, known, public_since, unknown

REQUEST_EVENT = "event RequestedRandomness(uint256 round, bytes data)"


def requested_round(game: Game, request_id: int) -> int:
    """For a handler: the round that its transaction asked for under this id. A request's data begin with its id."""
    for request in *game.earlier("RequestedRandomness"), *game.later("RequestedRandomness"):
        if known(request.args) and request.args.data[:32] == request_id.to_bytes(32) and request.args.round in ROUNDS:
            return int(request.args.round)
    missing: int = unknown("its transaction has no request to Gelato's VRF with its id and a round")
    return missing


def gelato(network: Drand) -> Callable[[Game, Bet], Words]:
    """Makes a `randomness`, for bets with the terms `request_id` and `drand_round`."""

    def randomness(game: Game, bet: Bet) -> Words:
        """The one word that an honest delivery gives the game."""
        if not known(bet.drand_round):
            no_round: Words = bet.drand_round
            return no_round
        # A round's time needs no signature, so a bet on an old round is found even without one.
        public_since(game, bet, time_of(bet.drand_round), f"round {bet.drand_round} of {network.title}")
        beacon, chain_id = network.beacon(bet.drand_round), game.chain_id
        for needed in beacon, chain_id:
            if not known(needed):
                return needed  # type: ignore[return-value]
        return [keccak(beacon, game.address, chain_id, bet.request_id)]

    return randomness
