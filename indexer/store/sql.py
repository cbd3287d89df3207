"""Long SQL lives in a `.sql` file beside its module, each statement under a line `-- name: its_name`."""

import re
from pathlib import Path


def statements(module_file: str) -> dict[str, str]:
    parts = re.split(r"^-- name: (\w+)\n", Path(module_file).with_suffix(".sql").read_text("utf-8"), flags=re.MULTILINE)
    return dict(zip(parts[1::2], parts[2::2], strict=True))
