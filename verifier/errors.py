"""Failures that a person can act on. The message names the thing, the cause and the next step, and holds no secret."""

from collections.abc import Collection, Iterable
from difflib import get_close_matches


class CountroomError(Exception):
    exit_status: int


class InputError(CountroomError):
    """Bad input or configuration."""

    exit_status = 2


class NotFoundError(InputError):
    """The input is well formed, and names something that does not exist."""


class ServiceError(CountroomError):
    """A node, the database or another program failed."""

    exit_status = 3


def suggestion(word: str, choices: Iterable[str]) -> str:
    """The sentence that follows a complaint about an unknown name."""
    choices = list(choices)
    if close := get_close_matches(word, choices, n=1):
        return f'Did you mean "{close[0]}"?'
    return f"Choose from: {', '.join(choices)}." if choices else "There is none to choose from."


def require_choice(what: str, word: str, choices: Collection[str]) -> str:
    if word not in choices:
        raise InputError(f"There is no {what} {word[:40]!r}. {suggestion(word[:40], choices)}")
    return word
