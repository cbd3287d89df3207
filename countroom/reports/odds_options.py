"""The calculator's options, read from what a person typed into a command line, a URL or a form."""

import re
from collections.abc import Mapping
from fractions import Fraction

from countroom.reports.shapes import decimal
from verifier.errors import InputError
from verifier.odds.chances import BPS

Options = Mapping[str, object]
"""By the names in HELP, as text or numbers. None and "" stand for an option that is not given."""

MAX_SEGMENTS = 256
HELP = {
    "chance": "quantum: the chance of winning, in percent, from 0.1 to 95.",
    "mines": "dontfallin, roobet-mines: lava pools or mines, from 1 to 24.",
    "tiles": "dontfallin, roobet-mines: safe tiles to reveal.",
    "risk": "laserblast: low, medium or high.",
    "rows": "laserblast: from 8 to 16.",
    "cap": "dice: the roll to beat, from 1 to 99.",
    "numbers": "roulette: how many numbers are backed, from 1 to 36.",
    "balls": "keno: balls in all, up to 40.",
    "draws": "keno: balls drawn.",
    "picks": "keno: balls picked.",
    "weights": "weighted: each segment's weight, such as 5,3,2.",
    "multipliers": "weighted: each segment's multiplier, such as 0,1.5,2.75.",
    "lp_fee_bps": "YOLO's games: the LP fee, in place of the published one. 100 is 1%.",
    "protocol_fee_bps": "YOLO's games: the protocol fee, in place of the published one. 100 is 1%.",
    "house_edge_bps": "BetSwirl's games: the house edge, up to 3500. 100 is 1%.",
    "lp_share_bps": "BetSwirl's games: the bankroll's share of the house edge. By default all of it, 10000.",
    "bankroll": "The pool's assets, in any unit: gives the largest stake.",
    "stake": "One round's stake: gives its payout, after any cap. In dollars for roobet-mines.",
}
_NUMBER = re.compile(r"[0-9]{1,40}(\.[0-9]{0,18})?|\.[0-9]{1,18}")
_MAX_UINT64 = 2**64 - 1


def flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


class Given:
    """The options given for one game. Each is checked when it is read."""

    def __init__(self, game: str, options: Options) -> None:
        self.game = game
        self._texts = {k: text for k, value in options.items() if value is not None and (text := str(value).strip())}
        self.names = list(self._texts)

    def text(self, name: str) -> str:
        if name not in self._texts:
            raise InputError(f"{self.game} needs {flag(name)}: {HELP[name].split(': ', 1)[1]}")
        return self._texts[name]

    def word(self, name: str, words: tuple[str, ...]) -> str:
        if (word := self.text(name).lower()) not in words:
            raise _wrong(name, word, f"one of {', '.join(words)}")
        return word

    def integer(self, name: str, lowest: int, highest: int) -> int:
        return _scaled(name, self.text(name), 1, lowest, highest)

    def rate_bps(self, name: str, default: int) -> int:
        return self.integer(name, 0, BPS) if name in self.names else default

    def percent_bps(self, name: str, lowest: int, highest: int) -> int:
        return _scaled(name, self.text(name).removesuffix("%"), 100, lowest, highest)

    def amount(self, name: str) -> Fraction | None:
        if name not in self.names:
            return None
        if not _NUMBER.fullmatch(text := self.text(name)) or not Fraction(text):
            raise _wrong(name, text, "an amount above 0, written like 1250.50")
        return Fraction(text)

    def series(self, name: str, scale: int = 1) -> list[int]:
        texts = re.split(r"\s*[,;]\s*|\s+", self.text(name))
        if len(texts) > MAX_SEGMENTS:
            raise InputError(f"{flag(name)} has {len(texts)} values. A game has at most {MAX_SEGMENTS} segments.")
        return [_scaled(name, text, scale, 0, _MAX_UINT64) for text in texts]


def _scaled(name: str, text: str, scale: int, lowest: int, highest: int) -> int:
    if _NUMBER.fullmatch(text) and (value := Fraction(text) * scale).denominator == 1 and lowest <= value <= highest:
        return int(value)
    low, high, step = (decimal(Fraction(number, scale)) for number in (lowest, highest, 1))
    wanted = f"a whole number from {low} to {high}" if scale == 1 else f"from {low} to {high}, in steps of {step}"
    raise _wrong(name, text, wanted)


def _wrong(name: str, text: str, wanted: str) -> InputError:
    return InputError(f"{flag(name)} is {text[:40]!r}. It must be {wanted}.")
