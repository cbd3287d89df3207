"""A YOLO game's rules through time, from its `[[contracts.rules]]`."""

from typing import TYPE_CHECKING, Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from verifier.casinos.yolo.paytables import RISKS, Paytables
from verifier.rules import BPS, InputError, suggestion

if TYPE_CHECKING:
    from verifier.settings import ContractSettings

Rate = Annotated[int, Meta(ge=0, le=BPS)]
Positive = Annotated[int, Meta(gt=0)]


class Rules(Struct, frozen=True, eq=False):
    """The defaults are the published fees, and the wire conventions that docs/games.md lists as assumed."""

    lp_fee_bps: Rate | dict[str, Rate] | None = None
    """One rate, or LaserBlast's by risk. None stands for the game's published rates."""
    protocol_fee_bps: Rate = 100
    max_bet_factor_bps: Positive | None = None
    multiplier_unit: Positive = BPS
    fee_base: Literal["exact", "floored"] = "exact"
    payouts: Literal["net", "gross"] = "net"
    arrays: Literal["padded", "played"] = "padded"
    stops_count: Literal["net", "gross"] = "net"
    stop_loss_sign: Literal["negative", "positive"] = "negative"
    flipper_multiplier_bps: Positive = 2 * BPS
    flipper_result: Literal["side", "won"] = "side"
    quantum_rolls: Positive = 10**7
    quantum_min_multiplier_bps: Positive = 10_526
    quantum_max_multiplier_bps: Positive = 10_000_000
    laserblast_result: Literal["path", "slot"] = "path"
    laserblast_first_risk: int = 1
    paytables: Paytables = {}
    """These take the place of the published paytables of the same risk and rows."""

    def lp_fee(self, risk: str | None = None) -> int:
        if isinstance(self.lp_fee_bps, int):
            return self.lp_fee_bps
        if risk is None:
            return 100
        return (self.lp_fee_bps or _LASERBLAST_LP_FEE_BPS)[risk]


_LASERBLAST_LP_FEE_BPS = {"low": 100, "medium": 150, "high": 200}

_ONLY_FOR = {"flipper_": "yolo.flipper", "quantum_": "yolo.quantum", "laserblast_": "yolo.laserblast"}
_ONLY_FOR["paytables"] = "yolo.laserblast"


class _Change(msgspec.Struct):
    from_block: Annotated[int, Meta(ge=0)] = 0
    applies_at: Literal["settlement", "placement"] = "settlement"


class RuleHistory:
    """Each entry changes the keys that it names, and keeps the rest from the entries before it."""

    def __init__(self, settings: "ContractSettings") -> None:
        entries = [_parse(settings.kind, index, entry) for index, entry in enumerate(settings.rules)]
        self._changes = sorted(entries, key=lambda entry: entry[0].from_block)
        self._published = Rules()
        self.fixed = None if entries else self._published
        """The rules at every block, if no entry changes them."""
        self._by_applied: dict[tuple[bool, ...], Rules] = {}
        self.all = [self.at(change.from_block, change.from_block) for change, _ in self._changes]
        self.latest = self.all[-1] if entries else self._published
        self.all.append(self.at(settings.start_block, settings.start_block))
        for rules in self.all:
            if max(map(rules.lp_fee, RISKS)) + rules.protocol_fee_bps > BPS:
                raise InputError("rules: lp_fee_bps and protocol_fee_bps add up to more than 10000.")

    def at(self, placed_block: int, settled_block: int) -> Rules:
        applied = tuple(
            change.from_block <= (placed_block if change.applies_at == "placement" else settled_block)
            for change, _ in self._changes
        )
        if applied not in self._by_applied:
            rules = self._published
            for is_applied, (_, values) in zip(applied, self._changes, strict=True):
                if is_applied:
                    rules = _changed(rules, values)
            self._by_applied[applied] = rules
        return self._by_applied[applied]


def _changed(rules: Rules, values: dict[str, Any]) -> Rules:
    merged = values | {"paytables": rules.paytables | values.get("paytables", {})}
    if isinstance(values.get("lp_fee_bps"), dict):
        merged["lp_fee_bps"] = {risk: rules.lp_fee(risk) for risk in RISKS} | values["lp_fee_bps"]
    return msgspec.structs.replace(rules, **merged)


def _parse(kind: str, index: int, entry: dict[str, Any]) -> tuple[_Change, dict[str, Any]]:
    known = [
        key
        for key in (*_Change.__struct_fields__, *Rules.__struct_fields__)
        if all(kind == only for prefix, only in _ONLY_FOR.items() if key.startswith(prefix))
    ]
    for key in entry:
        if key not in known:
            raise InputError(f"rules[{index}].{key} is not a rule of {kind}. {suggestion(key, known)}")
    if isinstance(entry.get("lp_fee_bps"), dict) and kind != "yolo.laserblast":
        raise InputError(f"rules[{index}].lp_fee_bps must be one number: only LaserBlast has fees by risk.")
    if isinstance(entry.get("lp_fee_bps"), dict) and (unknown := entry["lp_fee_bps"].keys() - set(RISKS)):
        raise InputError(f"rules[{index}].lp_fee_bps.{min(unknown)} is not a risk. {suggestion(min(unknown), RISKS)}")
    try:
        change = msgspec.convert(entry, _Change, strict=False)
        checked = msgspec.convert({key: entry[key] for key in entry.keys() - {"paytables"}}, Rules, strict=False)
    except msgspec.ValidationError as error:
        problem, _, place = str(error).partition(" - at ")
        raise InputError(f"rules[{index}].{place.rpartition('$.')[2].strip('`')}: {problem}.") from None
    values = {key: getattr(checked, key) for key in entry.keys() & set(Rules.__struct_fields__)}
    return change, values | {"paytables": entry.get("paytables", {})}
