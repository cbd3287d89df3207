"""Fits a casino's own events to YOLO's, by the contract's `abi`, `events` and `fields`."""

import re
from collections.abc import Callable, Sequence
from itertools import combinations
from operator import itemgetter
from typing import TYPE_CHECKING, Any

from verifier.casinos.yolo.paytables import RISKS
from verifier.casinos.yolo.settings import RuleHistory
from verifier.rules import NATIVE, Event, InputError, suggestion

if TYPE_CHECKING:
    from verifier.settings import ContractSettings

_ROLES = {"placed": "__GameCreated", "settled": "__GameCompleted", "refunded": "__GameRefunded"}
_NOT_REPORTED = ""
_FEES = ("protocolFee", "liquidityPoolFee")
_STOPS = ("stopGain", "stopLoss")
_PER_ROUND = ("results", "revealed", "payouts")
_NAMES_A_BLOCK = re.compile(r"(?i).*block_?(number|num|no|height)?")
_NAMES_A_STOP = re.compile(r"(?i)stop|take_?profit|(loss|win|gain|profit)_?limit|max_?loss")
_FITTING = {"address": "address", "bool": r"bool|uint\d+", "uint256": r"uint\d+", "int256": r"u?int\d+"}
"""Maps each of YOLO's types to a pattern of the casino's types that can stand for it."""
_ONE_FEE = "For one combined fee, name it once, and set its whole rate in the rules and the other fee's rate to 0."

Field = dict[str, Any]
Getter = Callable[[Sequence[Any]], Any]


class FieldMapping:
    """Maps a casino's events ("theirs") to YOLO's ("ours").

    It refuses a setting that does not fit, would do nothing, or would raise findings against an honest contract.
    """

    def __init__(
        self, settings: "ContractSettings", rules: RuleHistory, ours: list[Event], theirs: list[Event]
    ) -> None:
        self._settings, self._rules = settings, rules
        self._ours = {role: next(e for e in ours if e.name.endswith(end)) for role, end in _ROLES.items()}
        self._check_keys()
        self.events = {role: event for role in _ROLES if (event := self._find(role, theirs))}
        """The casino's own events, by role."""
        self.settled, self.refunded = self.events["settled"], self.events.get("refunded")
        self.pairs_by_player = all(self._index(role, "player") is not None for role in self.events)
        self._check_events()
        self._getters = {role: self._getters_of(role) for role in self.events}
        self._check_rounds()
        bet_id = self._field("placed", "blockNumber") or {}
        self.id_is_block = bet_id["type"] != "bytes32" and bool(_NAMES_A_BLOCK.fullmatch(bet_id["name"]))
        if self.id_is_block and not self.pairs_by_player:
            raise InputError("fields.player: a block number pairs bets only if every event also names the player.")

    def _check_keys(self) -> None:
        for role in self._settings.events:
            if role not in _ROLES:
                raise InputError(f"events.{role} is not one of ours. {suggestion(role, _ROLES)}")
        names = [(role, field["name"]) for role, event in self._ours.items() for field in event.inputs]
        for key in self._settings.fields:
            if not any(key in (name, f"{role}.{name}") for role, name in names):
                choices = dict.fromkeys(name for _, name in names)
                raise InputError(f"fields.{key} is not a field of {self._settings.kind}. {suggestion(key, choices)}")

    def _check_events(self) -> None:
        for first, second in combinations(_ROLES, 2):
            if (event := self.events.get(first)) and event is self.events.get(second):
                raise InputError(f"events.{second}: {event.name} is already events.{first}. Each needs its own.")
        for key in self._settings.fields:
            if not self.refunded and (key == "amount" or key.startswith("refunded.")):
                raise InputError(f"fields.{key} belongs to the refund event. Name that as events.refunded.")

    def _check_rounds(self) -> None:
        per_round = {name: field for name in _PER_ROUND if (field := self._field("settled", name))}
        results, event = per_round["results"], self.settled.name
        for name, field in per_round.items():
            if _is_array(field) != _is_array(results):
                raise InputError(
                    f"fields.{name}: {event}.{field['name']} is {field['type']} and {event}.{results['name']} is "
                    f"{results['type']}. Both must be arrays, or both single values."
                )
        can_stop = _is_array(results) and any(self._field("placed", name) for name in _STOPS)
        is_padded = any(rules.arrays == "padded" for rules in self._rules.all)
        if can_stop and is_padded and not self._field("settled", "numberOfRoundsPlayed"):
            raise InputError(
                f"fields.numberOfRoundsPlayed: a bet can stop early, and {event} does not say when it did. Name the "
                'field that does, or set the rule arrays = "played" if the arrays hold only the rounds played.'
            )

    def _find(self, role: str, events: Sequence[Event]) -> Event | None:
        name = self._settings.events.get(role) or self._ours[role].name
        found = [event for event in events if name in (event.name, event.signature)]
        if len(found) > 1:
            raise InputError(f"events.{role}: the ABI has several {name}. Write {found[0].signature}, or another.")
        if not found and (role != "refunded" or role in self._settings.events):
            choices = suggestion(name, [event.name for event in events])
            raise InputError(f'events.{role}: the ABI has no event "{name}". {choices}')
        try:
            for event in found:
                event.require_decodable()
        except InputError as error:
            raise InputError(f"events.{role}: {error}") from None
        return found[0] if found else None

    def _their_name(self, role: str, name: str) -> str:
        return self._settings.fields.get(f"{role}.{name}", self._settings.fields.get(name, name))

    def _index(self, role: str, name: str) -> int | None:
        inputs = self.events[role].inputs
        their_name = self._their_name(role, name)
        return next((index for index, field in enumerate(inputs) if their_name and field["name"] == their_name), None)

    def _field(self, role: str, name: str) -> Field | None:
        """Returns the field of their event that has this name in ours, or None if theirs lacks it."""
        index = self._index(role, name)
        return None if index is None else self.events[role].inputs[index]

    def arranger(self, role: str) -> Callable[[Sequence[Any]], Sequence[Any]] | None:
        """Turns the values of their event into those of ours. None if they are the same."""
        if self.events[role].inputs == self._ours[role].inputs and not self._settings.fields:
            return None
        getters = self._getters[role]
        return lambda values: [getter(values) for getter in getters]

    def _getters_of(self, role: str) -> list[Getter]:
        event, ours = self.events[role], self._ours[role].inputs
        for first, second in combinations((field["name"] for field in ours), 2):
            if (field := self._field(role, first)) and field is self._field(role, second):
                advice = _ONE_FEE if second in _FEES and first in _FEES else "Each needs its own."
                raise InputError(f"fields.{second}: {event.name}.{field['name']} is already {first}. {advice}")
        return [self._getter(role, event, field["name"], field["type"]) for field in ours]

    def _getter(self, role: str, event: Event, name: str, our_type: str) -> Getter:
        index = self._index(role, name)
        if index is None:
            return self._stand_in(role, event, name)
        field = event.inputs[index]
        their_type, is_array = field["type"], _is_array(field)
        place = f"fields.{name}: {event.name}.{field['name']}"
        fitting = r"uint\d+|bytes32" if name == "blockNumber" else _FITTING[our_type.removesuffix("[]")]
        if not re.fullmatch(rf"({fitting})(\[\d*\])?" if our_type.endswith("[]") else fitting, their_type):
            raise InputError(f"{place} is {their_type}, where {our_type} is needed.")
        if is_array and field.get("indexed"):
            raise InputError(f"{place} is an indexed array, of which a log holds only the hash.")
        if their_type == "bytes32":
            return lambda values: int.from_bytes(values[index])
        if name == "stopLoss" and their_type.startswith("uint"):
            return lambda values: -values[index]
        if our_type.endswith("[]") and not is_array:
            return lambda values: [values[index]]
        return itemgetter(index)

    def _stand_in(self, role: str, event: Event, name: str) -> Getter:
        """Returns a getter for a field that their event lacks. Raises InputError if nothing can stand in for it."""
        their_name, their_names = self._their_name(role, name), [field["name"] for field in event.inputs]
        is_declared_absent = their_name == _NOT_REPORTED
        results = self._index("settled", "results")
        has_one_round = results is not None and not _is_array(self.settled.inputs[results])
        advice = f"Name the field that holds it. {suggestion(their_name, their_names)}"

        if name == "player" and role != "placed" and not self._settings.fields.get(f"{role}.player"):
            return lambda _: None
        if their_name != name and not is_declared_absent:
            pass  # A name that was given must exist.
        elif name in _STOPS:
            mapped = {self._their_name(role, field["name"]) for field in self._ours[role].inputs}
            likely = [each for each in their_names if each not in mapped and _NAMES_A_STOP.search(each)]
            if is_declared_absent or has_one_round or not likely:
                return lambda _: 0
            advice = f'{likely[0]} looks like a stop: name the field, or write {name} = "" if there is none.'
        elif name == "numberOfRounds" and has_one_round:
            return lambda _: 1
        elif name == "numberOfRoundsPlayed" and results is not None:
            return lambda values: 1 if has_one_round else len(values[results])
        elif name == "currency":
            could_name_token = sum(field["type"] == "address" for field in event.inputs) > 1
            if self._settings.currency or not could_name_token:
                currency = self._settings.currency or NATIVE
                return lambda _: currency
            advice += " If all bets are in one currency, set `currency`."
        elif name in _FEES:
            is_shown_by_payouts = all(rules.payouts == "net" for rules in self._rules.all)
            if not self._charges(name) or (is_declared_absent and is_shown_by_payouts):
                return lambda _: None
            if is_shown_by_payouts:
                advice += f' If the contract does not report this fee, write {name} = "".'
            else:
                advice += ' With payouts = "gross", nothing else shows that this fee was taken.'
        raise InputError(f'fields.{name}: {event.name} has no field "{their_name or name}". {advice}')

    def _charges(self, fee_field: str) -> bool:
        if fee_field == "protocolFee":
            return any(rules.protocol_fee_bps for rules in self._rules.all)
        return any(rules.lp_fee(risk) for rules in self._rules.all for risk in RISKS)


def _is_array(field: Field) -> bool:
    return str(field["type"]).endswith("]")
