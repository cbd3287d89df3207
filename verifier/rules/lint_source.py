"""Refuses, when a rule's file is loaded, the code that would otherwise give wrong verdicts in silence."""

import ast
import re
from collections.abc import Iterable, Iterator

from verifier.rules.blueprint import RuleError

_MUTATORS = {"append", "extend", "insert", "add", "update", "setdefault", "pop", "remove", "discard", "clear"}
RECORDS_WITH_KEYS = ("Bet", "Settlement", "Refund", "Forfeit", "Turn", "Outcome", "Claim")
RECORDS = {
    *RECORDS_WITH_KEYS,
    *"Balance Change Deposit Expense FeesAccrued FeesPaid Loan Owner Payment Reward Shares Withdrawal".split(),
}
_FLOATS = "which loses digits. Amounts are integers: write 10**18 for 1e18, and x * 198 // 100 for x * 1.98."


def check_source(name: str, tree: ast.Module) -> None:
    converted = {id(node.args[0]) for node in ast.walk(tree) if isinstance(node, ast.Call) and node.args}
    for node in ast.walk(tree):
        place, problem = node, None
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
            case ast.Expr(ast.Call(ast.Name(record))) if record in RECORDS:
                problem = f"this {record} is made and dropped. Write `return` or `yield` before it."
            case ast.ClassDef(body=body) if repeated := _replacing_a_handler(body):
                place, problem = repeated, f'"{repeated.name}" replaces an earlier handler of that name. Rename one.'
        if problem:
            raise RuleError(f"{name}, line {getattr(place, 'lineno', 0)}: {problem}")
    for line, kept in _shared_state(tree):
        raise RuleError(
            f"{name}, line {line}: {kept} is shared by every contract, and would be wrong after a restart or a reorg. "
            "Keep it on `self` in a handler marked @remember, or on the bet with a Turn. For a cache, use "
            "functools.cache."
        )


def _replacing_a_handler(body: list[ast.stmt]) -> ast.FunctionDef | None:
    """Returns a method that takes the name of an earlier handler, whose event would then have none."""
    marks_by_name: dict[str, set[str]] = {}
    for method in [each for each in body if isinstance(each, ast.FunctionDef)]:
        marks = {ast.unparse(each) for each in method.decorator_list if isinstance(each, ast.Call)}
        if marks_by_name.get(method.name, set()) - marks:
            return method
        marks_by_name[method.name] = marks
    return None


def _shared_state(module: ast.Module) -> Iterator[tuple[int, str]]:
    """Finds where a function changes a global or a class. One that only builds a table at import may do so."""
    functions = [node for node in ast.walk(module) if isinstance(node, ast.FunctionDef)]
    inside = {node for function in functions for statement in function.body for node in ast.walk(statement)}
    outside = [node for node in ast.walk(module) if node not in inside]
    used_at_import, used_later = (names_in(nodes, ast.Load) for nodes in (outside, inside))
    shared = names_in(outside, ast.Store) | {node.name for node in outside if isinstance(node, ast.ClassDef)}
    for function in functions:
        if function in module.body and function.name in used_at_import - used_later:
            continue
        nodes = list(ast.walk(function))
        enclosing = [node for each in functions if function in ast.walk(each) for node in ast.walk(each)]
        local = names_in(enclosing, ast.Store) | {node.arg for node in enclosing if isinstance(node, ast.arg)}
        for node in nodes:
            if isinstance(node, ast.Global):
                yield node.lineno, node.names[0]
            elif changed := changed_by(node):
                root = re.match(r"type\(self\)|self\.__class__|\w*", ast.unparse(changed))
                if root and (root[0] in shared - local or root[0] in ("type(self)", "self.__class__", "cls")):
                    yield changed.lineno, root[0]


def names_in(nodes: Iterable[ast.AST], use: type[ast.expr_context]) -> set[str]:
    return {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, use)}


def changed_by(node: ast.AST) -> ast.expr | None:
    match node:
        case ast.Call(ast.Attribute(target, method)) if method in _MUTATORS:
            return target
        case ast.Call(ast.Name("next"), [ast.Name() | ast.Attribute() as iterator, *_]):
            return iterator
        case ast.Attribute(ctx=ast.Store() | ast.Del()) | ast.Subscript(ctx=ast.Store() | ast.Del()):
            return node
    return None


def _divides_exactly(node: ast.AST) -> bool:
    """Says whether a `/` divides fractions or joins a path, and so makes no float."""
    if isinstance(node, ast.BinOp | ast.AugAssign) and isinstance(node.op, ast.Div):
        operands = (node.left, node.right) if isinstance(node, ast.BinOp) else (node.target, node.value)
        return any(map(_divides_exactly, operands))
    is_text = isinstance(node, ast.JoinedStr) or (isinstance(node, ast.Constant) and isinstance(node.value, str))
    return is_text or bool(re.search(r"Fraction|Path", ast.unparse(node)))
