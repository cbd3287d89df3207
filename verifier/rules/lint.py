"""Refuses, when a rule is loaded, the mistakes that would otherwise give wrong verdicts in silence."""

import ast
import inspect
import re
from collections.abc import Iterator
from pathlib import Path

from verifier.errors import InputError, suggestion
from verifier.rules.blueprint import Blueprint, RuleError
from verifier.rules.code import syntax_of, where
from verifier.rules.game import Game
from verifier.rules.pool import Pool

_READS = ("read", "stored", "constant")
_MUTATORS = {"append", "extend", "insert", "add", "update", "setdefault", "pop", "remove", "discard", "clear"}
_FLOATS = "which loses digits. Amounts are integers: write 10**18 for 1e18, and x * 198 // 100 for x * 1.98."


def check_source(name: str, tree: ast.AST) -> None:
    converted = {id(node.args[0]) for node in ast.walk(tree) if isinstance(node, ast.Call) and node.args}
    for node in ast.walk(tree):
        problem = None
        match node:
            case ast.Constant(value=float(value)):
                problem = f"{value} is a float, {_FLOATS}"
            case ast.Call(func=ast.Name(id="float")):
                problem = f"this makes a float, {_FLOATS}"
            case ast.BinOp(op=ast.Div()) | ast.AugAssign(op=ast.Div()) if not _divides_exactly(node):
                problem = "/ makes a float, which loses digits. Write //, which floors as the contract does."
            case ast.Constant(value=str(text)) if (
                re.fullmatch(r"0x[0-9a-fA-F]{40}", text) and id(node) not in converted
            ):
                problem = f'addresses are bytes, and never equal text. Write address("{text}").'
        if problem:
            raise RuleError(f"{name}, line {getattr(node, 'lineno', 0)}: {problem}")


def _divides_exactly(node: ast.AST) -> bool:
    """Whether it is of fractions, or joins a path."""
    if isinstance(node, ast.BinOp | ast.AugAssign) and isinstance(node.op, ast.Div):
        operands = (node.left, node.right) if isinstance(node, ast.BinOp) else (node.target, node.value)
        return any(map(_divides_exactly, operands))
    is_text = isinstance(node, ast.JoinedStr) or (isinstance(node, ast.Constant) and isinstance(node.value, str))
    return is_text or bool(re.search(r"Fraction|Path", ast.unparse(node)))


def check_class(blueprint: Blueprint, file_name: str) -> None:
    rule, base = blueprint.rule, Pool if blueprint.is_pool else Game
    methods = dict(inspect.getmembers(rule, inspect.isfunction))
    for name, method in methods.items():
        if not method.__module__.startswith("verifier."):
            remembers = any(flag for _, flag in vars(method).get("events", []))
            for line, problem in _mistakes(blueprint, syntax_of(method.__code__), remembers or name == "setup"):
                raise RuleError(f"{Path(method.__code__.co_filename).name}, line {line}: {problem}")
    hooks = [name for name in dir(base) if inspect.isfunction(getattr(base, name)) and not name.startswith("_")]
    for name in hooks:
        if name in methods and "events" in vars(methods[name]):
            raise RuleError(f'{where(methods[name])}: "{name}" is a method of {base.__name__}. Rename this handler.')

    place = f"{file_name}: {rule.__name__}"
    if issubclass(rule, Game) and blueprint.defines("payout") == blueprint.defines("multiplier"):
        near = suggestion("payout", methods.keys() - dir(base))
        hint = f" Is {near.split()[-1][:-1]} meant to be it?" if near.startswith("Did") else ""
        raise RuleError(f"{place} must define either payout or multiplier.{hint}")
    if issubclass(rule, Game) and blueprint.defines("draw") != blueprint.defines("randomness"):
        raise RuleError(f"{place} needs both `draw` and `randomness`, such as `randomness = chainlink`, or neither.")
    if not any("events" in vars(each) for each in methods.values()) and not blueprint.defines("setup"):
        raise RuleError(f'{place} handles no event. Mark a method, as in @on("BetPlaced").')


def _mistakes(blueprint: Blueprint, tree: ast.AST, may_keep_state: bool) -> Iterator[tuple[int, str]]:
    for node in ast.walk(tree):
        changed = None
        match node:
            case ast.Call(ast.Attribute(ast.Name("self"), method), [ast.Constant(str(name)), *arguments]):
                try:
                    _look_up(blueprint, method, name, arguments)
                except InputError as error:
                    yield node.lineno, str(error)
            case ast.Call(ast.Attribute(target, method)) if method in _MUTATORS:
                changed = target
            case ast.Attribute(ctx=ast.Store() | ast.Del()) | ast.Subscript(ctx=ast.Store() | ast.Del()):
                changed = node
        kept = changed and re.match(r"self\.\w+(?![\w(])", ast.unparse(changed))
        if changed and kept and not may_keep_state:
            advice = "Change it in a handler marked @remember, or keep it on the bet with a Turn."
            yield changed.lineno, f"{kept[0]} would be lost at a restart. {advice}"


def _look_up(blueprint: Blueprint, method: str, name: str, arguments: list[ast.expr]) -> None:
    if method not in (*_READS, "earlier", "later"):
        return
    link, member = name.split(".", 1) if re.match(r"\w+\.", name) else ("", name)
    if link not in blueprint.abis:
        raise InputError(f'there is no link "{link}". {suggestion(link, filter(None, blueprint.abis))}')
    if method in _READS:
        is_counted = not any(isinstance(each, ast.Starred) for each in arguments)
        blueprint.abis[link].getter(member, len(arguments) if is_counted else None)
    else:
        blueprint.abis[link].events_named(member)
