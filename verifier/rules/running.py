"""Finds the rules that this process's threads are in, to name the line of one that never returns."""

import sys
import traceback
from pathlib import Path
from types import FrameType

from verifier.rules.code import RULE_FILES
from verifier.rules.context import from_source


def running_rules() -> dict[FrameType, str]:
    """Maps the frame in which each running rule was entered to the file and line that it has reached.

    A rule that is waiting for its node is left out.
    """
    found = {}
    for innermost in sys._current_frames().values():
        stack = list(traceback.walk_stack(innermost))
        own = [(frame, line) for frame, line in stack if frame.f_code.co_filename in RULE_FILES]
        if own and not any(frame.f_code is from_source.__code__ for frame, _ in stack):
            found[own[-1][0]] = f"{Path(own[0][0].f_code.co_filename).name}, line {own[0][1]}"
    return found
