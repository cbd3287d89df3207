"""A rule's class with its ABIs read, and how it is tied to a contract."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import PurePath
from types import SimpleNamespace
from typing import TYPE_CHECKING, cast

from verifier.errors import InputError, suggestion
from verifier.evm.abi import Abi, Entry, Event
from verifier.rules.code import where
from verifier.rules.context import History, RuleContext
from verifier.rules.game import Game
from verifier.rules.pool import Pool
from verifier.rules.rule import Binding, Handler, Listener, Rule

if TYPE_CHECKING:
    from verifier.settings import ContractSettings

ReadAbi = Callable[[type[Rule], str], list[Entry | str]]
"""Takes the class that names a file, and the name."""


class RuleError(InputError):
    """A mistake in a rule, found when it is loaded. The message begins with the file and the line."""


@dataclass(frozen=True)
class Blueprint:
    rule: type[Rule]
    abis: Mapping[str, Abi]
    digest: str = ""
    """A hash of the code and ABIs of a rule that does not come with countroom. Comments and layout do not count."""
    text_digest: str = ""
    """A hash that does count comments and layout. Databases up to format 0008 hold this one."""
    priced_by: "ContractSettings | None" = None
    """The contract whose configured rates the calculator uses."""

    @property
    def is_pool(self) -> bool:
        return issubclass(self.rule, Pool)

    @property
    def remembers(self) -> bool:
        """Whether it follows an event that sets a rate."""
        return any(remembers for events in _marks(self.rule).values() for _, remembers in events)

    def defines(self, method: str) -> bool:
        return getattr(self.rule, method, None) is not getattr(Pool if self.is_pool else Game, method, None)

    def bind(self, context: RuleContext, settings: "ContractSettings") -> Binding:
        return Binding(context, settings, {**self.abis, "": Abi(settings.abi)} if settings.abi else self.abis)


_BUILT_IN: dict[type[Rule], Blueprint] = {}


def parts_of(rule: type[Rule]) -> list[type[Rule]]:
    """Returns the rule's class, and its bankroll's class if it has one."""
    bankroll = getattr(rule, "bankroll", None)
    if bankroll is not None and not (isinstance(bankroll, type) and issubclass(bankroll, Pool)):
        raise InputError("bankroll must be a class that extends Pool, as in `bankroll = MyPool`.")
    return [rule, bankroll] if bankroll else [rule]


def abis_of(rule: type[Rule], read: ReadAbi) -> dict[str, Abi]:
    """Reads a rule's ABIs, by link. A bankroll is the same contract as its game, so the two share theirs."""
    entries: dict[str, list[Entry | str]] = {}
    for part in parts_of(rule):
        for link, source in {"": part.abi, **part.links}.items():
            owner = next(each for each in part.__mro__ if ("links" if link else "abi") in vars(each))
            known = entries.setdefault(link, [])
            for item in [source] if isinstance(source, str | PurePath) else source:
                is_file = isinstance(item, str | PurePath) and not _is_signature(str(item))
                known += read(owner, str(item)) if is_file else [item]
    return {link: Abi(own) for link, own in entries.items()}


def _is_signature(text: str) -> bool:
    return text.startswith(("event ", "function "))


def built_in(rule: type[Rule]) -> Blueprint:
    if rule not in _BUILT_IN:
        _BUILT_IN[rule] = Blueprint(rule, abis_of(rule, lambda *_: []))
    return _BUILT_IN[rule]


def unattached(blueprint: Blueprint) -> Rule:
    """Makes a rule that is tied to no contract, for the calculator and for tables."""
    nowhere = SimpleNamespace(
        address=bytes(20), start_block=0, currency=bytes(20), links=dict.fromkeys(blueprint.abis, bytes(20))
    )
    nowhere.kind, nowhere.rules = (given.kind, given.rules) if (given := blueprint.priced_by) else ("", [])
    return blueprint.rule(Binding(RuleContext(History()), cast("ContractSettings", nowhere), blueprint.abis))


def _marks(rule: type[Rule]) -> dict[str, list[tuple[str, bool]]]:
    """Maps each handler's name to its events: the name of each, and whether it is remembered."""
    return {
        name: vars(member)["events"]
        for each in reversed(rule.__mro__)
        for name, member in vars(each).items()
        if inspect.isfunction(member) and "events" in vars(member)
    }


def marked_listeners(rule: Rule, binding: Binding) -> Iterator[Listener]:
    """Yields a listener for each `on` and `remember`. A method that overrides a handler takes over its events."""
    for method, events in _marks(type(rule)).items():
        handler = getattr(rule, method)
        for name, remembers in events:
            try:
                address, abi, pattern = binding.locate(name)
                for event in _fitting(handler, abi.events_named(pattern)):
                    event.require_decodable()
                    yield Listener(address, event, handler, remembers=remembers)
            except InputError as error:
                raise RuleError(f"{where(handler)}: {error}") from None


def _fitting(handler: Handler, versions: list[Event]) -> list[Event]:
    """Returns the versions of an event that have every field which the handler names with no default."""
    parameters = inspect.signature(handler).parameters.values()
    fields = dict.fromkeys(field for event in versions for field in event.fields)
    for parameter in parameters:
        if parameter.kind is not parameter.POSITIONAL_OR_KEYWORD:
            raise InputError(f"name each field that the handler needs, with no * or **: {', '.join(fields)}.")
        if parameter.name not in fields and parameter.default is parameter.empty:
            raise InputError(
                f'{versions[0].name} has no field "{parameter.name}". {suggestion(parameter.name, fields)}'
            )
    needed = {parameter.name for parameter in parameters if parameter.default is parameter.empty}
    fitting = [event for event in versions if needed <= set(event.fields)]
    for event in versions:
        if not any(each.topic == event.topic for each in fitting):
            raise InputError(
                f'{event.signature} has no field "{min(needed - set(event.fields))}". Give that parameter a default, '
                "or name one version of the event by its signature."
            )
    return fitting
