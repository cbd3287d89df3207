"""Fits a casino's own events to YOLO's, by the contract's `abi`, `events` and `fields`."""

import re
from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import Any

from indexer import abi
from indexer.errors import InputError
from indexer.logs import Log
from indexer.protocols.yolo_rules import RuleHistory
from indexer.settings import ContractSettings, suggestion
from verifier.tokens import NATIVE
from verifier.yolo_games import RISKS

_ROLES = {"placed": "__GameCreated", "settled": "__GameCompleted", "refunded": "__GameRefunded"}
_COMMON_PLACEMENT_FIELDS = 7
_NOT_REPORTED = ""

Getter = Callable[[Sequence[Any]], Any]


class Mapping:
    def __init__(self, settings: ContractSettings, rules: RuleHistory) -> None:
        self._settings, self._rules = settings, rules
        packaged = abi.packaged_events(settings.kind)
        self._ours = {role: next(e for n, e in packaged.items() if n.endswith(end)) for role, end in _ROLES.items()}
        theirs = [e for e in settings.abi if e.get("type") == "event"] if settings.abi else list(packaged.values())
        self._check_keys()
        self._events = {role: self._find(role, theirs) for role in _ROLES}
        self.placed, self.settled = self._events["placed"] or {}, self._events["settled"] or {}
        self.refunded = self._events["refunded"]
        self.other_signatures = [abi.signature(event) for event in theirs]
        self.choice_names = [field["name"] for field in self._ours["placed"]["inputs"][_COMMON_PLACEMENT_FIELDS:]]
        self.id_is_block = "block" in self._their_name("placed", "blockNumber").lower()
        self.pairs_by_player = all(self._index(role, "player") is not None for role in _ROLES if self._events[role])
        if self.id_is_block and not self.pairs_by_player:
            raise InputError("fields.player: a block number pairs bets only if every event also names the player.")

    def _check_keys(self) -> None:
        for role in self._settings.events:
            if role not in _ROLES:
                raise InputError(f"events.{role} is not one of ours. {suggestion(role, _ROLES)}")
        names = [(role, field["name"]) for role, event in self._ours.items() for field in event["inputs"]]
        for key in self._settings.fields:
            if not any(key in (name, f"{role}.{name}") for role, name in names):
                choices = dict.fromkeys(name for _, name in names)
                raise InputError(f"fields.{key} is not a field of {self._settings.kind}. {suggestion(key, choices)}")

    def _find(self, role: str, events: Sequence[abi.Event]) -> abi.Event | None:
        name: str = self._settings.events.get(role) or self._ours[role]["name"]
        found = [event for event in events if name in (event["name"], abi.signature(event))]
        if len(found) > 1:
            raise InputError(f"events.{role}: the ABI has several {name}. Write {abi.signature(found[0])}, or another.")
        if not found and (role != "refunded" or role in self._settings.events):
            choices = suggestion(name, [event["name"] for event in events])
            raise InputError(f'events.{role}: the ABI has no event "{name}". {choices}')
        if found and found[0].get("anonymous"):
            raise InputError(f"events.{role}: {name} is anonymous, so its logs cannot be told from others.")
        return found[0] if found else None

    def _their_name(self, role: str, name: str) -> str:
        return self._settings.fields.get(f"{role}.{name}", self._settings.fields.get(name, name))

    def _index(self, role: str, name: str) -> int | None:
        inputs = (self._events[role] or {}).get("inputs", [])
        their_name = self._their_name(role, name)
        return next((index for index, field in enumerate(inputs) if their_name and field["name"] == their_name), None)

    def adapt(self, event: abi.Event, handle: Callable[..., None]) -> Callable[..., None]:
        """Wraps a handler of our event's values so that it takes those of theirs."""
        role = next(role for role, found in self._events.items() if found is event)
        if event == self._ours[role] and not self._settings.fields:
            return handle
        getters = [self._getter(role, event, field["name"], field["type"]) for field in self._ours[role]["inputs"]]

        def adapted(log: Log, *values: Any) -> None:
            handle(log, *[getter(values) for getter in getters])

        return adapted

    def _getter(self, role: str, event: abi.Event, name: str, our_type: str) -> Getter:
        index = self._index(role, name)
        if index is None:
            return self._stand_in(role, event, name)
        field = event["inputs"][index]
        their_type = field["type"]
        is_array = their_type.endswith("]")
        fitting = {"address": "address", "int256": r"u?int\d+"}.get(our_type, r"uint\d+|bool")
        if name == "blockNumber":
            fitting = r"uint\d+|bytes32"
        if our_type.endswith("[]"):
            fitting = rf"({fitting})(\[\d*\])?"
        if not re.fullmatch(fitting, their_type) or (is_array and field.get("indexed")):
            raise InputError(
                f"fields.{name}: {event['name']}.{field['name']} is {their_type}, where {our_type} is needed."
            )
        if their_type == "bytes32":
            return lambda values: int.from_bytes(values[index])
        if name == "stopLoss" and their_type.startswith("uint"):
            return lambda values: -values[index]
        if our_type.endswith("[]") and not is_array:
            return lambda values: [values[index]]
        return itemgetter(index)

    def _stand_in(self, role: str, event: abi.Event, name: str) -> Getter:
        """For a field that their event lacks. Nothing is assumed that could hide a fault or misname a currency."""
        their_name = self._their_name(role, name)
        is_named = their_name not in (name, _NOT_REPORTED)
        results = self._index("settled", "results")
        has_one_round = results is not None and not self.settled["inputs"][results]["type"].endswith("]")
        advice = f"Name the field that holds it. {suggestion(their_name, [f['name'] for f in event['inputs']])}"

        if name == "player" and role != "placed":
            return lambda _: None
        if not is_named:
            if name in ("stopGain", "stopLoss"):
                return lambda _: 0
            if name == "numberOfRounds" and has_one_round:
                return lambda _: 1
            if name == "numberOfRoundsPlayed" and results is not None:
                return lambda values: 1 if has_one_round else len(values[results])
            if name == "currency":
                addresses = sum(field["type"] == "address" for field in event["inputs"])
                if self._settings.currency or addresses == 1:
                    currency = self._settings.currency or NATIVE
                    return lambda _: currency
                advice += " If all bets are in one currency, set `currency`."
            if name in ("protocolFee", "liquidityPoolFee"):
                if their_name == _NOT_REPORTED or not self._charges(name):
                    return lambda _: None
                advice += f' If the contract does not report this fee, write {name} = "".'
        raise InputError(f'fields.{name}: {event["name"]} has no field "{their_name}". {advice}')

    def _charges(self, fee_field: str) -> bool:
        if fee_field == "protocolFee":
            return any(rules.protocol_fee_bps for rules in self._rules.all)
        return any(rules.lp_fee(risk) for rules in self._rules.all for risk in RISKS)
