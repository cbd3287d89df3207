"""Long SQL lives in a `.sql` file beside its module, each statement under a line `-- name: its_name`.

A line `-- include: its_name` stands for the text of an earlier entry in the same file.
"""

import re
from pathlib import Path


def statements(module_file: str) -> dict[str, str]:
    parts = re.split(r"^-- name: (\w+)\n", Path(module_file).with_suffix(".sql").read_text("utf-8"), flags=re.MULTILINE)
    named: dict[str, str] = {}
    for name, text in zip(parts[1::2], parts[2::2], strict=True):
        named[name] = re.sub(r"-- include: (\w+)\n", lambda line: named[line[1]], text)
    return named
