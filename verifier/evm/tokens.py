"""Amounts as people read them."""

from collections.abc import Sequence

from msgspec import Struct

NATIVE = bytes(20)
"""The address that stands for a chain's own coin."""


class Token(Struct, frozen=True):
    """A token whose symbol or decimals are unknown has its address for a symbol, and 0 decimals."""

    symbol: str
    decimals: int

    def exact(self, amount: int) -> str:
        """Every digit, with no grouping, as a spreadsheet wants it."""
        whole, fraction = divmod(abs(amount), 10**self.decimals)
        digits = f"{whole}.{fraction:0{self.decimals}}".rstrip("0").rstrip(".")
        return f"-{digits}" if amount < 0 else digits

    def short(self, amount: int) -> str:
        return self.distinct([amount])[0]

    def distinct(self, amounts: Sequence[int]) -> list[str]:
        """Cuts the amounts to the fewest places, from four, that tell them apart and keep three digits of each."""
        places = min(4, self.decimals)
        while places < self.decimals:
            step = 10 ** (self.decimals - places)
            is_distinct = len({amount // step for amount in amounts}) == len(set(amounts))
            if is_distinct and all(abs(amount) >= 100 * step or amount % step == 0 for amount in amounts):
                break
            places += 1
        return [f"{self.fixed(amount, places)} {self.symbol}" for amount in amounts]

    def fixed(self, amount: int, places: int) -> str:
        places = min(places, self.decimals)
        whole, fraction = divmod(abs(amount) // 10 ** (self.decimals - places), 10**places)
        return f"{'-' if amount < 0 else ''}{whole:,}" + (f".{fraction:0{places}}" if places else "")


UNKNOWN_TOKEN = Token("base units", 0)


def plain_text(text: str, limit: int = 32) -> str:
    """Makes text that a stranger wrote, such as a token's symbol, safe to store and show.

    Control characters could steer a terminal, and Postgres refuses NUL.
    """
    return "".join(character for character in text if character.isprintable()).strip()[:limit]
