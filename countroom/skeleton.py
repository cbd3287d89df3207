"""The rule file that `countroom new` writes. It guesses at names, and never at what a bet should pay."""

import re
import textwrap
from collections.abc import Iterator, Sequence

from verifier.evm.abi import Abi, Entry, Event, Member
from verifier.evm.decoding import type_of

_NOT_OF_A_BET = (
    r"owner|admin|role|config|pause|upgrad|init|changed|updated|^set(?!tl)|set$|transfer|approv|random|fee|deposit"
    r"|withdr|fail"
)
_LIKELY = {
    "refund": r"refund|cancel",
    "settle": r"resolv|settl|result|outcome|complet|finish|roll|ended|payment|claim",
    "place": r"placed?|play(?!er)|wager|creat|start|commit|enter|bet",
}
_PLAYER = r"^_?(player|user|bettor|gambler|better|receiver|beneficiary|account|sender)"
_TEMPLATE = '''\
"""The rules of {name}. Fill each todo(), and run `countroom try` until the bets agree.

Its events:
{events}

Its getters, for self.read():
{getters}
"""

from countroom.rules import NATIVE, Bet, Game, Refund, Settlement, on, todo


class {name}(Game):
    abi = "{name}.json"
{handlers}
    def payout(self, bet, result):
        return todo("what this result should pay, stake included, from bet.stake and the bet's terms")

    # To check the draw, name its randomness (chainlink, pyth, block_hash or commit_reveal), and its result:
    # randomness = chainlink
    # def draw(self, bet, words):
    #     return words[0] % 2

    # For odds and the fairness tests, give the number of ways to get each payout:
    # def chances(self, bet):
    #     return [(1, 2 * bet.stake), (1, 0)]
'''


def skeleton(name: str, entries: Sequence[Entry | str]) -> str:
    abi = Abi(entries)
    events = dict(_roles(abi.events))
    key = _key(list(events.values()))
    handlers = [
        _handler(role, events.get(role), key)
        for role in ("place", "settle", "refund")
        if role in events or role != "refund"
    ]
    if not events:
        handlers.append(_method(abi.events[0], "look", 'todo("the Bet or Settlement that this event stands for")'))
    getters = ", ".join(
        dict.fromkeys(each.signature for each in Abi(filter(_is_view, entries)).functions if each.outputs)
    )
    return _TEMPLATE.format(
        name=name,
        events="\n".join(f"    {_declared(event)}" for event in abi.events),
        getters=textwrap.fill(_harmless(getters) or "none", 116, initial_indent="    ", subsequent_indent="    "),
        handlers="".join(handlers),
    )


def _is_view(entry: Entry | str) -> bool:
    """Says whether a function only reads. Compilers before Solidity 0.4.16 call that `constant`."""
    if isinstance(entry, str):
        return bool(re.search(r"\)[\w\s]*\b(view|pure|constant)\b", entry))
    return entry.get("stateMutability") in ("view", "pure") or bool(entry.get("constant"))


def _roles(events: Sequence[Event]) -> Iterator[tuple[str, Event]]:
    left = [
        e for e in events if not e.is_anonymous and e.name.isidentifier() and not re.search(_NOT_OF_A_BET, e.name, re.I)
    ]
    for role, wording in _LIKELY.items():
        fitting = [event for word in wording.split("|") for event in left if re.search(word, event.name, re.I)]
        left = [event for event in left if event not in fitting]
        if fitting:
            yield role, fitting[0]


def _key(events: Sequence[Event]) -> str | None:
    """Returns a field that every one of the events has: an id if there is one, or else the player."""
    shared = [
        field for field in (events[-1].fields if events else ()) if all(field in event.fields for event in events)
    ]
    ids = [field for field in shared if re.search(r"(?i)^_?id$|(?-i:Id|ID|_id)$|commit|nonce", field)]
    return next(iter(ids or [field for field in shared if re.search(_PLAYER, field, re.I)]), None)


def _handler(role: str, event: Event | None, key: str | None) -> str:
    if event is None:
        return f'\n    # No event looks like the one to {role} a bet. Handle it with @on("ItsName").\n'

    def field(wording: str, kind: str, what: str) -> str:
        typed = [
            name for name, each in zip(event.fields, event.inputs, strict=True) if re.fullmatch(kind, type_of(each))
        ]
        found = [name for name in typed if re.search(wording, name, re.I) and name.isidentifier()]
        return found[0] if len(found) == 1 else f'todo("{what}")'

    arguments = [key if key and key.isidentifier() else 'todo("the key that all of a bet\'s events share")']
    if role == "place":
        arguments += [
            field(_PLAYER, "address", "the player"),
            field("token|currency|collateral|asset", "address", "the token, or NATIVE"),
            field(r"^_?(bet)?_?(amount|stake|wager|value)$", r"uint\d+", "the stake"),
        ]
        terms = [name for name in event.fields if name not in arguments and name.isidentifier()]
        arguments += [
            f"{name}={name}"
            for name in terms
            if name not in ("key", "player", "currency", "stake", "rounds", "log", "unit", "group")
        ]
    elif role == "settle":
        arguments += [
            field("result|outcome|roll|slot|landed|side", r"(?!address)\w+", "the result"),
            field(r"payout|winnings|prize|paid|win_?amount", r"uint\d+", "the amount paid"),
        ]
    else:
        arguments.append(field("amount|refund|returned|wager|stake", r"uint\d+", "the amount returned"))
    record = {"place": "Bet", "settle": "Settlement", "refund": "Refund"}[role]
    return _method(event, role, f"{record}({', '.join(arguments)})")


def _method(event: Event, name: str, result: str) -> str:
    parameters = ", ".join(
        ["self", *(field for field in dict.fromkeys(event.fields) if field.isidentifier() and field != "self")]
    )
    return f'\n    @on("{_harmless(event.name)}")\n    def {name}({parameters}):\n        return {result}\n'


def _declared(member: Member) -> str:
    fields = (f"{type_of(each)} {name}" for name, each in zip(member.fields, member.inputs, strict=True))
    return _harmless(f"{member.name}({', '.join(fields)})")


def _harmless(text: str) -> str:
    """An ABI may come from a stranger, and this text goes into code."""
    return re.sub(r"[^\w$,()\[\] ]", "?", text, flags=re.ASCII)
