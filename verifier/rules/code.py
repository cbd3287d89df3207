"""Looks at a rule's own source: to say where something is, and to find mistakes when it is loaded."""

import ast
import inspect
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from types import CodeType, FrameType
from typing import Any

RULE_FILES: set[str] = set()
"""The files that define a rule or help one. A mistake is looked for there, and not in a library or the engine."""
RULE_FAILURES = (Exception, SystemExit)
"""What is caught around a rule's code, which may even call `sys.exit()`."""


def where(function: Callable[..., Any]) -> str:
    code = inspect.unwrap(function).__code__
    return f"{Path(code.co_filename).name}, line {code.co_firstlineno}"


def rule_frames(error: BaseException) -> Iterator[tuple[FrameType, int]]:
    """Yields the frames, with their lines, through which an error left a rule's code. The outermost comes first."""
    traceback = error.__traceback__
    while traceback:
        if traceback.tb_frame.f_code.co_filename in RULE_FILES:
            yield traceback.tb_frame, traceback.tb_lineno
        traceback = traceback.tb_next


@cache
def syntax_of(code: CodeType) -> ast.AST:
    """Parses a function, with the file's line numbers. The tree is empty where the source cannot be had."""
    try:
        lines, first = inspect.getsourcelines(code)
        # A method cannot be dedented if a comment or a string in it reaches the margin, so it is put in a block.
        opening = "if True:\n" if lines[0][0].isspace() else "\n"
        return ast.increment_lineno(ast.parse(opening + "".join(lines)), first - 2)
    except (OSError, SyntaxError):
        return ast.Module([], [])
