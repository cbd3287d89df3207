"""The draw check: do the results that a contract reports follow from the bet's randomness?"""

from collections.abc import Sequence
from inspect import isgeneratorfunction
from itertools import islice
from typing import Any

from verifier.books.checks import PASSED, Check, failed, not_called_for
from verifier.books.failures import MisfitError, failure_of
from verifier.books.faults import Fault, literal
from verifier.rules import Bet, Game, Unknown, UnknownError
from verifier.rules.blueprint import Blueprint
from verifier.rules.randomness import RiggedError

_NO_ROUND = not_called_for("it played no round")


class DrawCheck:
    def __init__(self, game: Game, blueprint: Blueprint) -> None:
        self._game = game
        self.is_defined = blueprint.defines("draw")
        self._yields_rounds = isgeneratorfunction(game.draw)

    def __call__(self, bet: Bet, results: Sequence[Any]) -> Check:
        try:
            drawn = self.results_of(bet, len(results))
        except (UnknownError, RiggedError) as error:
            return failure_of(error, self._game.draw) if results else _NO_ROUND
        if results == drawn:
            return PASSED
        for number, (reported, due) in enumerate(zip(results, drawn, strict=True), 1):
            if not is_same_result(reported, due):
                place = f" in round {number}" if len(drawn) > 1 else ""
                words = f"reported the result {_plain(reported)}{place}, where its randomness gives {_plain(due)}"
                return failed(Fault("draw", literal(words)))
        return PASSED

    def results_of(self, bet: Bet, rounds: int) -> list[Any]:
        """Returns the results that the bet's randomness gives for this many rounds. Raises if the rule cannot say."""
        words: Any = self._game.randomness(bet)
        if type(words) is Unknown:
            raise UnknownError(words.why)
        drawn = self._game.draw(bet, words)
        results = list(islice(drawn, rounds)) if self._yields_rounds else [drawn][:rounds]
        if Unknown in map(type, results):
            raise UnknownError(next(each for each in results if type(each) is Unknown).why)
        if len(results) < rounds:
            problem = f"draw gave {len(results)} results for {rounds} rounds. Yield one for each"
            raise MisfitError(self._game.draw, problem)
        return results


def is_same_result(one: Any, other: Any) -> bool:
    """A list and a tuple of the same numbers agree."""
    return bool(one == other or _plain(one) == _plain(other))


def _plain(result: Any) -> Any:
    return [_plain(each) for each in result] if isinstance(result, list | tuple) else result
