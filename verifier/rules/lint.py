"""Refuses, when a rule's class is loaded, the mistakes that would otherwise give wrong verdicts in silence."""

import ast
import inspect
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from difflib import get_close_matches
from pathlib import Path
from types import FunctionType

from verifier.errors import InputError, suggestion
from verifier.evm.abi import Abi
from verifier.rules.blueprint import Blueprint, RuleError, parts_of
from verifier.rules.code import RULE_FILES, syntax_of, where
from verifier.rules.game import Game
from verifier.rules.lint_source import RECORDS, RECORDS_WITH_KEYS, changed_by, names_in
from verifier.rules.pool import Pool
from verifier.rules.rule import Rule

_READS = ("read", "stored", "constant")
_HELPERS = {*_READS, *"address balance bet bets block_hash call earlier event events followed later listen log".split()}
"""They are there to be used, and not to be defined."""
_NEAR = 0.8
"""How alike two names must be for one to be taken for a misspelling of the other."""
_STATE_ADVICE = "Change it in a handler marked @remember, or keep it on the bet with a Turn."


def check_class(blueprint: Blueprint, file_name: str, modules: Sequence[ast.Module]) -> None:
    """Raises at the first mistake in a rule's class. `modules` are its file and those that the file imports."""
    rule, place = blueprint.rule, f"{file_name}: {blueprint.rule.__name__}"
    for part in parts_of(rule):
        _check_methods(blueprint, part)
        _check_spelling(part, file_name, modules)
    if not issubclass(rule, Game):
        return
    methods = _methods(rule)
    if blueprint.defines("payout") == blueprint.defines("multiplier"):
        raise RuleError(f"{place} must define either payout or multiplier.")
    if blueprint.defines("draw") != blueprint.defines("randomness"):
        raise RuleError(f"{place} needs both `draw` and `randomness`, such as `randomness = chainlink`, or neither.")
    if not any("events" in vars(each) for each in methods.values()) and not blueprint.defines("setup"):
        raise RuleError(f'{place} handles no event. Mark a method, as in @on("BetPlaced").')
    _check_keys(blueprint)


def _methods(rule: type[Rule]) -> dict[str, FunctionType]:
    return dict(inspect.getmembers(rule, inspect.isfunction))


def _base_of(rule: type[Rule]) -> type[Rule]:
    return Pool if issubclass(rule, Pool) else Game


def _check_methods(blueprint: Blueprint, rule: type[Rule]) -> None:
    base = _base_of(rule)
    for name, method in _methods(rule).items():
        events = vars(method).get("events", [])
        if events and not name.startswith("_") and inspect.isfunction(getattr(base, name, None)):
            raise RuleError(f'{where(method)}: "{name}" is a method of {base.__name__}. Rename this handler.')
        if not method.__module__.startswith("verifier."):
            may_keep_state = name == "setup" or any(remembers for _, remembers in events)
            for line, problem in _mistakes(blueprint, syntax_of(method.__code__), may_keep_state):
                raise RuleError(f"{Path(method.__code__.co_filename).name}, line {line}: {problem}")


def _check_spelling(rule: type[Rule], file_name: str, modules: Sequence[ast.Module]) -> None:
    """Refuses a name that nothing uses, if it looks like a misspelt hook or a handler with no `@on`."""
    base = _base_of(rule)
    own = {
        name: member
        for each in rule.__mro__[: rule.__mro__.index(base)]
        if not each.__module__.startswith("verifier.")
        for name, member in vars(each).items()
    }
    hooks = [name for name in dir(base) if name not in own and name[0] != "_" and name not in _HELPERS]
    used = {name for module in modules for name in _used_names(module)}
    for name, member in sorted(own.items()):
        is_own_method = inspect.isfunction(member) and member.__code__.co_filename in RULE_FILES
        place = where(member) if is_own_method else f"{file_name}: {rule.__name__}"
        if inspect.isfunction(getattr(base, name, None)) and isinstance(member, str | int):
            raise RuleError(f"{place}: {name} must be a function, and not {member!r}.")
        is_handler = any("events" in getattr(getattr(each, name, None), "__dict__", {}) for each in rule.__mro__)
        if name[0] == "_" or name in used or hasattr(base, name) or is_handler:
            continue
        if near := get_close_matches(name.lower(), hooks, 1, _NEAR):
            raise RuleError(f'{place}: nothing uses "{name}". Did you mean "{near[0]}"? If not, remove it.')
        if is_own_method and not _is_inherited(rule, name) and RECORDS & _called_names(syntax_of(member.__code__)):
            raise RuleError(f'{place}: nothing uses "{name}". If it handles an event, mark it with @on("ItsEvent").')


def _is_inherited(rule: type[Rule], name: str) -> bool:
    """Says whether the method overrides one of a built-in rule, which may call it."""
    return any(name in vars(each) for each in rule.__mro__ if each.__module__.startswith("verifier."))


def _called_names(function: ast.AST) -> set[str]:
    return names_in((node.func for node in ast.walk(function) if isinstance(node, ast.Call)), ast.Load)


def _used_names(module: ast.Module) -> Iterator[str]:
    """Yields the used names that may be a rule's own. `bet.amount` is not, but `bank.amount` may be another rule's."""
    for node in ast.walk(module):
        match node:
            case ast.Call(ast.Attribute(attr=name)) | ast.Call(ast.Name("getattr"), [_, ast.Constant(str(name)), *_]):
                yield name
            case ast.Attribute(owner, name) if not re.search(r"(?i)bet|play|args|settlement", ast.unparse(owner)):
                yield name
            case ast.ClassDef(body=body):
                yield from names_in(
                    (n for each in body if isinstance(each, ast.Assign) for n in ast.walk(each)), ast.Load
                )


def _check_keys(blueprint: Blueprint) -> None:
    """Refuses a string key that only some events index, since an indexed string is logged as its hash."""
    by_hashing: dict[bool, tuple[FunctionType, str, str]] = {}
    for method in _methods(blueprint.rule).values():
        keys = _fields_in_keys(syntax_of(method.__code__))
        for pattern, _ in vars(method).get("events", []):
            with suppress(InputError):  # A wrong name is reported when the rule is tied to its contract.
                abi, name = _locate(blueprint, pattern)
                for event in abi.events_named(name):
                    for field, declared in zip(event.fields, event.inputs, strict=True):
                        if field in keys and declared["type"] in ("string", "bytes"):
                            by_hashing.setdefault(declared["indexed"], (method, event.name, field))
    if len(by_hashing) == 2:
        (_, hashed_in, hashed), (method, _, plain) = by_hashing[True], by_hashing[False]
        raise RuleError(
            f"{where(method)}: no bet would pair. {hashed} is indexed in {hashed_in}, so that log holds only its "
            f"hash. Write keccak256({plain}) as the key here."
        )


def _fields_in_keys(function: ast.AST) -> set[str]:
    """Finds the parameters that a handler uses in a record's key just as they came."""
    keys = [
        node.args[0]
        for node in ast.walk(function)
        if isinstance(node, ast.Call) and node.args and ast.unparse(node.func) in RECORDS_WITH_KEYS
    ]
    parts = [part for key in keys for part in (key.elts if isinstance(key, ast.Tuple) else [key])]
    return names_in(parts, ast.Load) - names_in(ast.walk(function), ast.Store)


def _mistakes(blueprint: Blueprint, tree: ast.AST, may_keep_state: bool) -> Iterator[tuple[int, str]]:
    for node in ast.walk(tree):
        match node:
            case ast.Call(ast.Attribute(ast.Name("self"), method), [ast.Constant(str(name)), *arguments]):
                try:
                    _look_up(blueprint, method, name, arguments)
                except InputError as error:
                    yield node.lineno, str(error)
                continue
        changed = changed_by(node)
        kept = changed and re.match(r"self\.\w+(?![\w(])", ast.unparse(changed))
        if changed and kept and not may_keep_state:
            yield changed.lineno, f"{kept[0]} would be lost at a restart. {_STATE_ADVICE}"


def _locate(blueprint: Blueprint, name: str) -> tuple[Abi, str]:
    link, member = name.split(".", 1) if re.match(r"\w+\.", name) else ("", name)
    if link not in blueprint.abis:
        raise InputError(f'there is no link "{link}". {suggestion(link, filter(None, blueprint.abis))}')
    return blueprint.abis[link], member


def _look_up(blueprint: Blueprint, method: str, name: str, arguments: list[ast.expr]) -> None:
    if method not in (*_READS, "earlier", "later"):
        return
    abi, member = _locate(blueprint, name)
    if method in _READS:
        is_counted = not any(isinstance(each, ast.Starred) for each in arguments)
        abi.getter(member, len(arguments) if is_counted else None)
    else:
        abi.events_named(member)
